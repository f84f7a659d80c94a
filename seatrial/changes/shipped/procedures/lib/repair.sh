# What a repair does on a node. Needs lib/common.sh and lib/mig.sh. Its rungs also call lib/rdma.sh.

REPORT_S=600
REPORT_MIB=64

# With no -i it resets every GPU, which is the only way on a board whose NVLinks need them all.
reset_gpus() {
  need nvidia-smi
  with_gpus_free tool nvidia-smi --gpu-reset
}

reboot_node() { tool systemctl reboot; }

# Prints the report as lines for the console, and leaves the latest on the node. One that hangs is
# stopped, and sent as far as it got.
bug_report() {
  need nvidia-bug-report.sh
  mkdir -p "$ROOT/var/log/seatrial"
  report=$ROOT/var/log/seatrial/nvidia-bug-report.log status=0
  rm -f "$report" "$report.gz"
  echo "Running nvidia-bug-report.sh, for at most $REPORT_S s."
  # Its output goes to a file, since a child that hangs in the driver would keep a pipe open.
  (umask 077; timeout -k 10 "$REPORT_S" "${ROOT:+$ROOT/bin/}nvidia-bug-report.sh" --output-file "$report") \
    > "$report.output" 2>&1 || status=$?
  [ -s "$report.gz" ] || fail "nvidia-bug-report.sh wrote no report: $(grep . "$report.output" | tail -n 1)"
  head -c "${REPORT_MIB}M" "$report.gz" | base64 -w 960 | sed 's/^/bug-report: /'
  [ "$(wc -c < "$report.gz")" -le $((REPORT_MIB * 1048576)) ] ||
    fail "Only its first $REPORT_MIB MiB were sent. The node has all of it, in $report.gz."
  case $status in
    0) echo "The report is also in $report.gz." ;;
    124 | 137) fail "nvidia-bug-report.sh hung, so the report ends after $REPORT_S s." ;;
    *) fail "nvidia-bug-report.sh ended with status $status, so the report may be cut short." ;;
  esac
}

# with_mig_layout COMMAND...: first prints the layout, unless nvidia-smi fails or hangs.
with_mig_layout() {
  mkdir -p "$STATE"
  rm -f "$STATE/layout"
  { (mig_layout > "$STATE/layout.new") || : > "$STATE/layout.new"; mv "$STATE/layout.new" "$STATE/layout"; } \
    > /dev/null 2>&1 &
  await 12 test -e "$STATE/layout" || true
  [ ! -s "$STATE/layout" ] || echo "mig-layout: $(cat "$STATE/layout")"
  "$@"
}
