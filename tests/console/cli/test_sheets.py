def test_import_and_export(world, shell, tmp_path):
    assert "+ gpu1, rack: A1" in shell.ok("import", "-", input="Host;Rack\ngpu1;A1\n")
    assert shell.ok("export", "racks").splitlines()[1] == "gpu1,A1,,"
    shell.ok("export", "all", "-o", tmp_path / "site.xlsx")
    assert "already imported. Racks: 1 row" in shell.ok("import", tmp_path / "site.xlsx")
    assert "headings like those" in shell.refusal("import", "-", input="team,hostz\na,b\n")
    assert "all of them in an xlsx file" in shell.refusal("export", "all")
    assert "Row 2, column B (limit)" in shell.refusal("import", "-", input="pool,limit\np,x\n")


def test_export_either_way(world, either_shell):
    world.fleet("gpu1", rack="A1")

    assert either_shell.ok("export", "racks").splitlines()[1] == "gpu1,A1,main,"
    assert "“nope”" in either_shell.refusal("export", "racks", "--cluster", "nope")
