# A node's RDMA ports and peer memory, and restarting openibd. Needs lib/modules.sh and lib/mig.sh.

# "PCI-ADDRESS/PORT GB/S NAME" of each. A new release may number the adapters differently, and
# virtual functions come and go with whatever made them.
active_ports() {
  for port in "$ROOT"/sys/class/infiniband/*/ports/*; do
    adapter=${port%/ports/*}
    if [ -e "$adapter/device/physfn" ] || ! grep -qs '^4:' "$port/state"; then continue; fi
    address=$(basename "$(readlink -f "$adapter/device")")
    echo "$address/${port##*/} $(cut -d' ' -f1 "$port/rate") ${adapter##*/}"
  done
}

ports_are_back() {
  lacking=$(active_ports | awk '
    FILENAME == "-" { rate[$1] = $2; next }
    !($1 in rate) { print $3 " (" $1 ") is not active"; next }
    rate[$1] < $2 { print $3 " (" $1 ") runs at " rate[$1] " Gb/s, not " $2 }' - "$STATE/ports")
  [ -z "$lacking" ]
}

# A link trains, and then waits for the subnet manager's next sweep.
await_ports() {
  [ -e "$STATE/ports" ] || return 0
  await 60 ports_are_back || fail "Not every port is back: $(echo "$lacking" | paste -sd';' - | sed 's/;/; /g')."
  echo "Ports that are active again, at their rates: $(wc -l < "$STATE/ports")."
}

peer_memory_modules() {
  for module in nvidia_peermem nv_peer_mem; do [ ! -e "$ROOT/sys/module/$module" ] || echo "$module"; done
}

is_or_gets_loaded() { [ -e "$ROOT/sys/module/$1" ] || tool modprobe "$1"; }

# load_again TRIES MODULE...
load_again() {
  patience=$1; shift
  for module; do
    await "$patience" is_or_gets_loaded "$module" ||
      fail "$module was loaded before, and does not load now. See dmesg."
  done
}

# The GPU Operator loads its own, once it has built the driver.
# shellcheck disable=SC2046 # one word for each module
load_peer_memory() { load_again 60 $(contents "$STATE/peer_memory"); }

# For the other procedures that reboot: a module that was loaded by hand does not come back by itself.
# If an earlier part has replaced OFED for this reboot, that part loads it, once OFED has started.
note_own_peer_memory() {
  [ "$(loaded_ofed)" != "${BEFORE_OFED:-}" ] || remember peer_memory own_peer_memory_modules
}

# Filters the modules that the host has, which the GPU Operator's are not.
only_installed() {
  while read -r module; do ! tool modinfo "$module" > /dev/null 2>&1 || echo "$module"; done
}

own_peer_memory_modules() { peer_memory_modules | only_installed; }

# reload_modules MODULES, after a boot.
reload_modules() {
  [ -n "$1" ] || return 0
  await 24 has_started || true # openibd cannot replace modules that peer memory holds
  # shellcheck disable=SC2086 # one word for each module
  load_again 6 $1
}

reload_peer_memory() { reload_modules "$(contents "$STATE/peer_memory")"; }

# reload_installed MODULES: for a host that may rightly lack one, as in an image that uses DMA-BUF.
reload_installed() { reload_modules "$(echo "$1" | tr ' ' '\n' | grep . | only_installed)"; }

openibd_at_boot() { tool systemctl is-enabled openibd.service 2> /dev/null || true; }

note_rdma() {
  remember ports active_ports
  remember peer_memory peer_memory_modules
  remember openibd openibd_at_boot
}

# A package's scripts may disable it on their way out.
keep_openibd_enabled() { [ "$(contents "$STATE/openibd")" != enabled ] || tool systemctl enable openibd.service; }

# is_on_adapter INTERFACE: or is a bond, bridge or VLAN above one that is.
is_on_adapter() (
  interface=$ROOT/sys/class/net/$1
  ! grep -qsx DRIVER=mlx5_core "$interface/device/uevent" || exit 0
  for lower in "$interface"/lower_*; do
    if [ -e "$lower" ] && is_on_adapter "${lower##*/lower_}"; then exit 0; fi
  done
  exit 1
)

# A step runs detached, so the console may not be connected just now. The default route stands for it.
# The kubelet is the way in to a node with no SSH.
ways_in() {
  {
    tool ip route show default
    tool ss -Htnp state established | awk '/"(sshd|kubelet)/ { sub(/:[0-9]+$/, "", $4); gsub(/[][]/, "", $4); print $4 }' |
      while read -r peer; do tool ip route get "$peer"; done
  } | awk '{ for (i = 1; i < NF; i++) if ($i == "dev") print $(i + 1) }' | sort -u
}

# What a restart would cut off.
list_rdma_users() {
  awk '$1 ~ /@o2ib/ || $4 ~ /(^|,)proto=rdma/ || $3 ~ /^(beegfs|gpfs)$/ { print "the " $3 " mount " $2 }' \
    "$ROOT/proc/mounts"
  for interface in $(ways_in); do
    ! is_on_adapter "$interface" || echo "the connection to the node, through $interface"
  done
}

loaded_ofed() { contents "$ROOT/sys/module/mlx5_core/version" | ofed_release; }

# Needs with_services_restarted. Fabric manager uses the adapters on a B200.
restart_openibd() {
  stop_gpu_services
  for module in $(peer_memory_modules); do unload_module "$module"; done
  held=$(peer_memory_modules)
  [ -z "$held" ] || fail "$held is in use, so openibd cannot be restarted."
  tool systemctl restart openibd.service || fail "openibd does not restart. See journalctl -u openibd."
}

has_started() { [ "$(tool systemctl show --value --property=ActiveState openibd.service)" != activating ]; }

# start_ofed RELEASE, after the reboot. That has loaded it, unless an older module got in first.
start_ofed() {
  await 36 has_started || fail "openibd is still starting. See journalctl -u openibd."
  [ "$(loaded_ofed)" != "$1" ] || return 0
  need ip ss
  users=$(list_rdma_users | paste -sd';' - | sed 's/;/; /g')
  [ -z "$users" ] ||
    fail "OFED $1 did not start at boot, and a restart of openibd would cut off $users. See journalctl -u openibd."
  echo "OFED $1 did not start at boot, so openibd is restarted."
  with_services_restarted true restart_openibd
  loaded=$(loaded_ofed)
  [ "$loaded" = "$1" ] || fail "openibd has loaded ${loaded:-no module of OFED}, not $1."
}
