"""The panels that one feature adds to another's page. `{% panels "PLACE" %}` renders them."""

PANELS = {
    "home.top": ["console/panels/attention.html"],
    "node.actions": ["monitoring/panels/telemetry_link.html", "repairs/panels/start_repair.html"],
    "node.notices": ["repairs/panels/open_repair.html", "monitoring/panels/node_alerts.html"],
    "node.main": ["incidents/panels/node_incidents.html"],
    "node.side": ["repairs/panels/node_repairs.html", "changes/panels/node_work.html"],
    "gpu.actions": ["monitoring/panels/telemetry_link.html"],
    "fault.actions": [
        "repairs/panels/start_repair_for_fault.html",
        "incidents/panels/fault_actions.html",
    ],
    "fault.notices": ["repairs/panels/fault_repairs.html", "incidents/panels/fault_incidents.html"],
    "fault.next_step": ["incidents/panels/fault_runbook.html"],
    "change.notices": ["repairs/panels/change_repairs.html"],
    "run.notices": ["repairs/panels/run_repairs.html"],
    "pools.idle_checks": ["repairs/panels/idle_checks.html"],
    "hold_policy.terms": ["repairs/panels/policy_terms.html"],
    "drift.pool": ["changes/panels/bring_to_standard.html"],
    "drift.cell": ["changes/panels/drift_remediation.html"],
    "exposures.fix": ["changes/panels/draft_fix.html"],
}

# The rows that the panels of a node's page show. `has.NAME` tells a panel if the node has any.
NODE_PANEL_RECORDS = {
    "alerts": "monitoring.AlertNode",
    "incidents": "incidents.Incident_nodes",
    "repairs": "repairs.Repair",
    "runs": "changes.Participant",
    "targets": "changes.Target",
}
