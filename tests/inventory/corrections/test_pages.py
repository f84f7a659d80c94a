from seatrial.inventory.models import Asset
from seatrial.inventory.services import holds


def text(answer):
    assert answer.status_code == 200
    return answer.content.decode()


def test_ticked_rows_are_previewed_and_then_acted_on(world, signed_in):
    one, two, _ = world.fleet("gpu[1-3]", team=world.team)
    client = signed_in(world.operator)
    assert f'name="id" value="{one.pk}"' in text(client.get("/nodes/"))
    assert 'name="id"' not in text(signed_in(world.viewer).get("/nodes/"))
    for verb, said, held, in_use in (
        ("hold", "The owners of Vision will read the reason", 2, 3),
        ("release", "Your own holds end on gpu[1-2].", 0, 3),
        ("retire", "2 allocations to Vision will end.", 0, 1),
        ("bring-back", "2 nodes will be back", 0, 3),
    ):
        url = client.get("/nodes/selected/", {"id": [one.pk, two.pk], "to": f"nodes-{verb}"}).url
        assert said in text(client.get(url))
        assert client.post(url, {"reason": "Recabling"}).status_code == 302
        assert (len(world.held()), Asset.objects.count()) == (held, in_use)
    assert "Not in the inventory of main: gpu4" in text(client.get("/nodes/hold/?hosts=gpu[3-4]"))


def test_a_host_list_releases_only_what_was_asked_for(world, api):
    one, two = world.fleet("gpu[1-2]")
    api.call("post", "nodes/hold/", {"hosts": "gpu[1-3]", "reason": "Fans"}, expect=400)
    assert (
        len(api.call("post", "nodes/hold/", {"hosts": "gpu[1-2]", "reason": "x"}, expect=201)) == 2
    )
    holds.place(world.person("colleague", "operator"), one, "Mine")
    holds.place_quarantine(two, "", None, "Slow")
    given = {"hosts": "gpu[1-2]"}
    assert "gpu1" in str(api.call("post", "nodes/release/", given, expect=400))
    given["reason"] = "Mended"
    assert len(api.call("post", "nodes/release/", given)) == 3
    assert world.held() == [("gpu2", "quarantine")]
    api.call("post", "nodes/release/", given, expect=409)
    api.call("post", "nodes/release/", given | {"force": True})
    assert world.held() == []


def test_rename_merge_and_delete_say_what_they_affect_first(world, site, signed_in):
    node = site.node("gpu1")
    site.twin("GPU1", "gpu1")
    operator, admin, url = signed_in(world.operator), signed_in(world.admin), f"/nodes/{node.pk}"
    assert f"{url}/merge/?twin=GPU1" in text(operator.get("/nodes/twins/"))
    for client, path, said, data, names in (
        (operator, "merge/?twin=GPU1", "gpu1 takes over from GPU1: ", {}, ["gpu1"]),
        (operator, "rename/", "says gpu1 still finds it", {"name": "a1"}, ["a1"]),
        (admin, "delete/", "a1 will be gone for good, with ", {}, []),
    ):
        assert said in text(client.get(f"{url}/{path}"))
        assert site.names() != names
        assert client.post(f"{url}/{path}", data).status_code == 302
        assert site.names() == names
