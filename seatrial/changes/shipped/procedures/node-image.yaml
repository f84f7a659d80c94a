version: 1
name: node-image
title: Node image
description: >-
  Has the provisioner on the head node give the node another image, reboots the node, and confirms
  the image that it runs.
risk: high
include: [common, provisioners, site-image, modules, rdma, mig]
parameters:
  image:
    description: The image's name, as the provisioner knows it.
    pattern: '[A-Za-z0-9][A-Za-z0-9._:+-]*'
  provisioner:
    description: bcm is Base Command Manager. site is your own procedures/lib/site-image.sh.
    choices: [warewulf, bcm, xcat, confluent, site]
components:
  image: {expect: image}
  mig_layout: {read: mig_layout, only_on: [mig]}
check:
  - {name: No MIG mode is pending, run: require_no_pending_mig, only_on: [gpu]}
  - {name: The MIG layout can be put back, run: require_host_driver, only_on: [mig], timeout_s: 30}
  - {name: The provisioner has the node and both images, run: require_images, runs_on: head_node, timeout_s: 180}
apply:
  - name: Assign the image
    runs_on: head_node
    timeout_s: 1800
    disruptive: false
    repeatable: true
    run: |
      remember assigned assignment
      remember unbooted true
      one_at_a_time assign_image "$PARAM_IMAGE"
  - {name: Note the peer memory module, run: note_own_peer_memory, only_on: [gpu], timeout_s: 60, disruptive: false, repeatable: true}
  - {name: Reboot, run: tool systemctl reboot, reboot: true, timeout_s: 1800}
  - {name: Note that it came back, run: rm -f "$STATE/unbooted", runs_on: head_node, disruptive: false, repeatable: true, timeout_s: 60}
  - {name: Peer memory is back, run: reload_installed "$(contents "$STATE/peer_memory")", only_on: [gpu], timeout_s: 180, disruptive: false, repeatable: true}
  - {name: Put the MIG layout back, run: mig_set "$BEFORE_MIG_LAYOUT", only_on: [mig], repeatable: true}
rollback:
  - {name: Assign the earlier image, run: assign_earlier_image, runs_on: head_node, disruptive: false, repeatable: true, timeout_s: 900}
  - {name: Note the peer memory module, run: note_own_peer_memory, only_on: [gpu], timeout_s: 60, disruptive: false, repeatable: true}
  - {name: Reboot, run: tool systemctl reboot, reboot: true, timeout_s: 1800}
  - {name: Peer memory is back, run: reload_installed "$(contents "$STATE/peer_memory")", only_on: [gpu], timeout_s: 180, disruptive: false, repeatable: true}
  - {name: Put the MIG layout back, run: mig_set "$BEFORE_MIG_LAYOUT", only_on: [mig], repeatable: true}
restore:
  # Such a node is quarantined with no rollback. After this, a power cycle brings it back.
  - name: Assign the earlier image if it never came back
    runs_on: head_node
    timeout_s: 900
    disruptive: false
    repeatable: true
    run: if [ -e "$STATE/unbooted" ]; then assign_earlier_image; fi
  - {name: Start the services that were stopped, run: restart_gpu_services, only_on: [mig], disruptive: false, repeatable: true}
