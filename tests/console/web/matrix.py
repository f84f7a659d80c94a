"""Who gets past the door of each route. A route that is not here fails the tests.

A line is `METHOD path who [body]`. In a path, `{node}` is the ID of that row of the scene; in a
body, `$node` is its name. "Past the door" is any answer but 401, 403, 404 and a turn to the
sign-in page. Where the path names a row on a node, the owner is also tried on another team's.
"""

# `stranger` is a viewer, operator and approver of another cluster; `nobody` has no role.
_READERS = {"viewer", "operator", "approver", "admin"}
GROUPS = {
    "anyone": _READERS | {"owner", "stranger", "nobody", "anonymous"},
    "signed-in": _READERS | {"owner", "stranger", "nobody"},
    "readers": _READERS,
    "readers+owner": _READERS | {"owner"},
    "readers-anywhere": _READERS | {"stranger"},
    "readers-anywhere+owner": _READERS | {"stranger", "owner"},
    "operator": {"operator"},
    "operator+owner": {"operator", "owner"},
    "operator-anywhere+owner": {"operator", "stranger", "owner"},
    "operator+admin+owner": {"operator", "admin", "owner"},
    "operator-anywhere": {"operator", "stranger"},
    "operator+admin": {"operator", "admin"},
    "operator-anywhere+admin": {"operator", "stranger", "admin"},
    "operator+approver+owner": {"operator", "approver", "owner"},
    "approver": {"approver"},
    "admin": {"admin"},
    "owner": {"owner"},
    "no-one": set(),
}

PAGES = """
GET  /healthz                               anyone
GET  /setup/                                anyone
POST /setup/                                anyone
GET  /sign-in/                              anyone
POST /sign-in/                              anyone
POST /sign-out/                             anyone
GET  /                                      signed-in
GET  /account/                              signed-in
POST /account/                              signed-in
GET  /account/time-zone/                    signed-in
POST /account/time-zone/                    signed-in

GET  /nodes/                                signed-in
GET  /nodes/organise/                       operator-anywhere
POST /nodes/organise/                       operator-anywhere
GET  /nodes/{node}/                         readers+owner
POST /nodes/{node}/hold/                    operator
POST /nodes/{node}/accept-empty/            operator
POST /nodes/{node}/read/                    operator
POST /nodes/{node}/benchmark/               operator
GET  /gpus/                                 signed-in
GET  /gpus/{gpu}/                           readers+owner
POST /devices/{gpu}/retire/                 operator
GET  /holds/                                signed-in
POST /holds/{hold}/end/                     operator
POST /holds/{hold}/release/                 operator
GET  /timeline/                             signed-in
GET  /allocations/                          signed-in
GET  /allocations/new/                      operator-anywhere+admin
POST /allocations/new/                      operator-anywhere+admin
POST /allocations/{allocation}/end/         operator+admin
GET  /pools/                                readers-anywhere
GET  /pools/{pool}/                         admin
POST /pools/{pool}/                         admin
POST /pools/{pool}/adopt/                   admin  {"node": "$node"}
POST /pools/{pool}/draft/                   operator  {"component": "driver"}
GET  /drift/                                signed-in
GET  /configuration/                        signed-in
GET  /nodes/{node}/configuration/           readers+owner
GET  /history/                              signed-in
GET  /history/compare/                      signed-in
GET  /search/                               signed-in
GET  /discover/                             operator-anywhere
POST /discover/                             operator-anywhere
GET  /discover/{discovery}/                 readers
GET  /spreadsheets/                         readers-anywhere
POST /spreadsheets/                         operator-anywhere+admin
GET  /spreadsheets/racks.csv                readers-anywhere
GET  /sources/                              readers-anywhere
GET  /sources/new/slurm/                    admin
POST /sources/new/slurm/                    admin
GET  /sources/{source}/                     readers
GET  /sources/{source}/edit/                admin
POST /sources/{source}/edit/                admin
POST /sources/{source}/poll/                operator+admin
POST /sources/{source}/remove/              admin
GET  /import/                               operator-anywhere
POST /import/                               operator-anywhere
GET  /reports/                              signed-in
GET  /reports/{report}/                     readers+owner

GET  /fabric/                               signed-in
GET  /fabric/switches/{switch}/             readers
GET  /fabric/links/                         signed-in
POST /fabric/links/role/                    operator-anywhere
GET  /fabric/links/{link}/                  readers+owner
POST /fabric/links/{link}/role/             operator
POST /fabric/links/{link}/accept/           operator
GET  /fabric/plan/                          readers-anywhere
GET  /fabric/plan/adopt/                    operator-anywhere
POST /fabric/plan/adopt/                    operator-anywhere
GET  /fabric/plan/clear/                    operator-anywhere
POST /fabric/plan/clear/                    operator-anywhere

GET  /changes/                              signed-in
GET  /changes/new/                          operator-anywhere
POST /changes/new/                          operator-anywhere
GET  /changes/matches/                      operator-anywhere
GET  /changes/{change}/                     readers+owner
GET  /changes/{finished_change}/            readers+owner
GET  /changes/{change}/edit/                operator
POST /changes/{change}/edit/                operator
POST /changes/{change}/submit/              operator
POST /changes/{change}/answer/              approver  {"answer": "approve", "revision": 1}
POST /changes/{change}/pause/               operator
POST /changes/{change}/resume/              operator
POST /changes/{change}/cancel/              operator
POST /changes/{finished_change}/roll-back/  operator
POST /changes/{change}/defer/               operator
POST /changes/{change}/kill/                operator
POST /changes/{change}/units/{unit}/decide/ operator
GET  /windows/                              readers-anywhere
GET  /windows/new/                          operator-anywhere+admin
POST /windows/new/                          operator-anywhere+admin
POST /windows/{freeze}/delete/              admin
POST /changes/{change}/clone/               operator
POST /changes/{finished_change}/find-cause/ operator
POST /changes/{finished_change}/review/     approver
POST /changes/{change}/comment/             operator+approver+owner
GET  /changes/{change}/revisions/           readers
GET  /calendar/                             signed-in
POST /changes/{change}/rehearse/            operator
GET  /changes/{change}/rehearsal/           readers
GET  /calendar/seatrial.ics                 signed-in
GET  /policy/                               readers-anywhere
POST /policy/{cluster}/                     admin
GET  /notices/                              readers-anywhere
POST /notices/{notice}/retry/               operator
POST /windows/{window}/delete/              operator
GET  /library/                              readers-anywhere

GET  /runs/                                 signed-in
GET  /runs/new/                             operator-anywhere
POST /runs/new/                             operator-anywhere
GET  /runs/{run}/                           readers+owner
POST /runs/{run}/cancel/                    operator
POST /runs/{run}/pin/{participant}/         operator
GET  /runs/compare/                         signed-in
GET  /verdicts/{verdict}/                   readers+owner
GET  /trends/                               signed-in
GET  /changes/{finished_change}/evidence/   readers+owner

GET  /people/                               admin
GET  /people/new/                           admin
POST /people/new/                           admin
GET  /people/{user}/                        admin
POST /people/{user}/                        admin
POST /people/{user}/update/                 admin
GET  /people/{user}/password/               admin
POST /people/{user}/password/               admin
POST /grants/{grant}/revoke/                admin
GET  /clusters/new/                         admin
POST /clusters/new/                         admin
GET  /teams/                                admin
GET  /teams/new/                            admin
POST /teams/new/                            admin
GET  /teams/{team}/                         admin
POST /teams/{team}/                         admin
POST /teams/{team}/delete/                  admin
GET  /tokens/                               signed-in
POST /tokens/                               signed-in
POST /tokens/{token}/revoke/                admin
POST /tokens/{token}/confirm/               admin
POST /tokens/confirm/                       admin
GET  /audit/                                readers-anywhere
"""

# Under /api/v1.
API = """
GET  /                                      signed-in
GET  /schema/                               signed-in
GET  /streams/samples.{participant}/        readers+owner

GET  /nodes/                                signed-in
GET  /nodes/{node}/                         readers+owner
POST /nodes/{node}/accept-empty/            operator
POST /nodes/organise/                       operator-anywhere  {"hosts": "$node", "rack": "r"}
GET  /gpus/                                 signed-in
GET  /gpus/{gpu}/                           readers+owner
POST /gpus/{gpu}/retire/                    operator
GET  /nics/                                 signed-in
GET  /nics/{nic}/                           readers+owner
POST /nics/{nic}/retire/                    operator
GET  /versions/                             signed-in
GET  /pools/                                signed-in
GET  /pools/{pool}/                         readers
PUT  /pools/{pool}/                         admin  {"max_out": 1, "standards": {}}
POST /pools/{pool}/adopt/                   admin  {"node": "$node"}
POST /pools/{pool}/draft/                   operator  {"component": "driver"}
GET  /drift/                                signed-in
GET  /configuration/                        signed-in
GET  /host-settings/                        signed-in
GET  /differences/                          signed-in
GET  /comparison/                           signed-in
GET  /search/                               signed-in
GET  /holds/                                signed-in
POST /holds/                                operator-anywhere  {"node": "$node", "reason": "r"}
GET  /holds/{hold}/                         readers+owner
POST /holds/{hold}/set-expected-end/        operator  {"expected_end": null}
POST /holds/{hold}/release/                 operator
GET  /allocations/                          signed-in
POST /allocations/                          operator-anywhere+admin  {"team": "Vision"}
GET  /allocations/{allocation}/             readers+owner
POST /allocations/{allocation}/end/         operator+admin
GET  /reports/                              signed-in
POST /reports/                              operator-anywhere
GET  /reports/{report}/                     readers+owner
GET  /events/                               signed-in
GET  /events/{event}/                       readers+owner
POST /sheets/                               operator-anywhere+admin
GET  /sheets/export/                        readers-anywhere
GET  /sources/                              signed-in
POST /sources/                              admin  {"kind": "slurm"}
GET  /sources/{source}/                     readers
PATCH /sources/{source}/                    admin
DELETE /sources/{source}/                   admin
POST /sources/{source}/poll/                operator+admin
GET  /discoveries/                          signed-in
POST /discoveries/                          operator-anywhere
GET  /discoveries/{discovery}/              readers

GET  /links/                                signed-in
GET  /links/totals/                         signed-in
POST /links/set-role/                       operator-anywhere  {"links": [], "role": "storage"}
GET  /links/{link}/                         readers+owner
POST /links/{link}/accept/                  operator
GET  /switches/                             signed-in
GET  /switches/{switch}/                    readers
GET  /planned-links/                        signed-in
GET  /planned-links/{planned_link}/         readers
POST /planned-links/replace/                operator-anywhere  {"cables": []}
POST /planned-links/adopt/                  operator-anywhere
GET  /layouts/                              signed-in
GET  /layouts/{node}/                       readers+owner

GET  /changes/                              signed-in
POST /changes/                              operator-anywhere
POST /changes/check/                        operator-anywhere
GET  /changes/{change}/                     readers+owner
GET  /changes/{finished_change}/            readers+owner
PUT  /changes/{change}/                     operator
GET  /changes/{finished_change}/targets/    readers+owner
POST /changes/{change}/submit/              operator
POST /changes/{change}/approve/             approver  {"revision": 1}
POST /changes/{change}/reject/              approver  {"revision": 1, "comment": "No"}
POST /changes/{change}/pause/               operator
POST /changes/{change}/resume/              operator
POST /changes/{change}/cancel/              operator
POST /changes/{finished_change}/roll-back/  operator
GET  /changes/{change}/draining/            readers
POST /changes/{change}/defer/               operator
POST /changes/{change}/kill/                operator  {"key": "job:1:1", "reason": "Stuck"}
POST /changes/{change}/decide/              operator  {"node": "$node", "decision": "skip"}
GET  /windows/                              signed-in
POST /windows/ operator-anywhere+admin {"name": "n", "start": "s", "end": "e", "kind": "freeze"}
DELETE /windows/{freeze}/                   admin
POST /changes/{change}/clone/               operator
POST /changes/{finished_change}/find-cause/ operator
POST /changes/{finished_change}/review/     approver
GET  /changes/{change}/comments/            readers+owner
POST /changes/{change}/comment/             operator+approver+owner  {"text": "Why?"}
GET  /changes/{change}/revisions/           readers
GET  /calendar/                             signed-in
GET  /changes/{change}/preflight/           readers
POST /changes/{change}/rehearse/            operator
GET  /changes/{change}/rehearsal/           readers
GET  /policies/                             signed-in
POST /policies/                             admin  {"risk": "low", "approvers": 2}
GET  /notices/                              signed-in
GET  /notices/{notice}/                     readers
POST /notices/{notice}/retry/               operator
GET  /windows/{window}/                     readers
DELETE /windows/{window}/                   operator
GET  /procedures/                           readers-anywhere
GET  /suites/                               readers-anywhere

GET  /runs/                                 signed-in
POST /runs/                                 operator-anywhere  {"hosts": "$node"}
GET  /runs/{run}/                           readers+owner
GET  /runs/{run}/across/                    readers+owner
GET  /runs/{run}/samples/                   readers+owner
POST /runs/{run}/cancel/                    operator
POST /runs/{run}/pin-baseline/              operator  {"node": "$node"}
GET  /runs/{run}/compare/                   readers+owner
GET  /verdicts/                             signed-in
GET  /verdicts/{verdict}/                   readers+owner
GET  /trends/                               signed-in
GET  /references/                           readers-anywhere
GET  /changes/{finished_change}/evidence/   readers+owner

GET  /users/                                signed-in
POST /users/                                admin  {"username": "new"}
GET  /users/me/                             signed-in
GET  /users/{user}/                         admin
PATCH /users/{user}/                        admin
POST /users/{user}/password/                admin  {"password": "a long new one"}
GET  /grants/                               signed-in
POST /grants/                               admin  {"user": "spare", "role": "admin"}
GET  /grants/{grant}/                       admin
DELETE /grants/{grant}/                     admin
GET  /teams/                                signed-in
POST /teams/                                admin  {"name": "New"}
GET  /teams/{team}/                         readers-anywhere
PUT  /teams/{team}/                         admin  {"name": "New"}
DELETE /teams/{team}/                       admin
GET  /clusters/                             signed-in
POST /clusters/                             admin  {"name": "new"}
GET  /clusters/{cluster}/                   readers
GET  /tokens/                               signed-in
POST /tokens/                               signed-in  {"name": "mine"}
GET  /tokens/{token}/                       admin
POST /tokens/{token}/revoke/                admin
POST /tokens/{token}/confirm/               admin
GET  /audit/                                readers-anywhere
GET  /audit/{entry}/                        readers
"""

# Stream keys, under /ws/streams/.
SOCKETS = """
WS   change.{finished_change}               readers
WS   change.{finished_change}.team.{owned}  owner
WS   change.{finished_change}.team.{team}   no-one
WS   run.{run}                              readers
WS   run.{run}.team.{owned}                 owner
WS   samples.{participant}                  readers+owner
WS   run-log.{participant}                  readers
WS   target-log.{target}                    readers
WS   discovery.{discovery}                  readers
WS   rehearsal.{rehearsal}                  readers
WS   repair.{repair}                        readers+owner
WS   repair-log.{repair}                    readers
WS   unknown.{node}                         no-one
"""
