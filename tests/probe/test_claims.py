"""`claims`, against a real journal."""


def test_steps_are_listed_from_a_generation_on_and_older_workers_are_fenced_off(caller):
    for generation in (5, 7, 8):
        caller.run("true", generation=generation, label=f"CHG-1/apply/{generation}")

    claims = caller.host.claims(7, 20)

    assert [(each.label, each.status) for each in claims.steps] == [
        ("CHG-1/apply/7", "exited"),
        ("CHG-1/apply/8", "exited"),
    ]
    assert caller.host.follow(claims.steps[0].id, 0, 0).status == "exited"
    assert caller.host.start(caller.request(generation=19)).result == "stale"
