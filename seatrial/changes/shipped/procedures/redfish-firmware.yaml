version: 1
name: redfish-firmware
title: Firmware through Redfish
description: Uploads an image to the node's BMC, once, follows its task, and starts the image.
risk: high
include: [common, modules, rdma, mig]
parameters:
  component:
    choices: [bmc_firmware, bios, hgx_firmware, nvswitch_firmware, compute_tray]
  version:
    description: As the BMC will report it. For a compute_tray, the BMC's + the HMC's.
  images:
    type: file
    folder: firmware
    description: The list of images and their checksums.
  activation:
    description: What starts this firmware, by the vendor's instructions.
    choices: [none, restart-bmc, reboot, power-cycle, aux-power-cycle]
  credential:
    description: The name of one in seatrial.toml that may update firmware. Never a password.
    pattern: '[A-Za-z0-9_-]+'
components:
  firmware:
    expect: version
    read:
      name: redfish.version
      inputs: {credential: $PARAM_CREDENTIAL, component: $PARAM_COMPONENT}
  mig_layout: {read: mig_layout, only_on: [mig]}
check:
  - name: The new and the old image can be had
    action:
      name: redfish.check
      inputs:
        credential: $PARAM_CREDENTIAL
        component: $PARAM_COMPONENT
        images: $FILE_IMAGES
        version: $PARAM_VERSION
        earlier_version: $BEFORE_FIRMWARE
        activation: $PARAM_ACTIVATION
  - name: The MIG layout can be put back
    only_on: [mig]
    timeout_s: 30
    run: case $PARAM_ACTIVATION in none | restart-bmc) ;; *) require_host_driver ;; esac
apply:
  - name: Flash
    timeout_s: 3000
    action:
      name: redfish.update
      inputs: {credential: $PARAM_CREDENTIAL, component: $PARAM_COMPONENT, images: $FILE_IMAGES, version: $PARAM_VERSION}
  - {name: Note the peer memory module, run: note_own_peer_memory, only_on: [gpu], timeout_s: 60, disruptive: false, repeatable: true}
  - name: Start the image
    timeout_s: 1500
    action:
      name: redfish.activate
      inputs: {credential: $PARAM_CREDENTIAL, component: $PARAM_COMPONENT, activation: $PARAM_ACTIVATION, version: $PARAM_VERSION}
  - {name: Peer memory is back, run: reload_peer_memory, only_on: [gpu], timeout_s: 180, disruptive: false, repeatable: true}
  - {name: Put the MIG layout back, run: mig_set "$BEFORE_MIG_LAYOUT", only_on: [mig], repeatable: true}
rollback:
  - name: Flash the earlier image
    timeout_s: 3000
    action:
      name: redfish.update
      inputs: {credential: $PARAM_CREDENTIAL, component: $PARAM_COMPONENT, images: $FILE_IMAGES, version: $BEFORE_FIRMWARE}
  - {name: Note the peer memory module, run: note_own_peer_memory, only_on: [gpu], timeout_s: 60, disruptive: false, repeatable: true}
  - name: Start the earlier image
    timeout_s: 1500
    action:
      name: redfish.activate
      inputs: {credential: $PARAM_CREDENTIAL, component: $PARAM_COMPONENT, activation: $PARAM_ACTIVATION, version: $BEFORE_FIRMWARE}
  - {name: Peer memory is back, run: reload_peer_memory, only_on: [gpu], timeout_s: 180, disruptive: false, repeatable: true}
  - {name: Put the MIG layout back, run: mig_set "$BEFORE_MIG_LAYOUT", only_on: [mig], repeatable: true}
