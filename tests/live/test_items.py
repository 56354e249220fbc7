"""`carousel items` through the command line, on real Kafka."""


def test_load_applies_a_table_and_leaves_other_items_alone(deployment, tmp_path):
    table = tmp_path / "items.csv"
    table.write_text("item_id,active\nnew,true\n007,true\ngone,false\n")
    deployment.json("items", "add", "kept", "gone", "removed")
    deployment.json("items", "remove", "removed")

    assert deployment.json("items", "load", table) == {"added": 2, "removed": 1, "active": 3}
    assert deployment.json("items", "list") == {"active": ["007", "kept", "new"]}


def test_load_takes_a_table_and_a_file_of_settings_together(deployment, tmp_path):
    table, settings = tmp_path / "items.csv", tmp_path / "carousel.toml"
    table.write_text("item_id\na\n")
    settings.write_text(f'topics.prefix = "{deployment.flags.pop("topics.prefix")}"\n')

    deployment.json("items", "load", table, "--config", settings)

    assert deployment.json("items", "list", "--config", settings) == {"active": ["a"]}


def test_attributes_outlast_every_change_that_does_not_name_them(deployment, tmp_path):
    table = tmp_path / "items.csv"
    table.write_text("item_id,category,price,tags\na,jazz,9.5,new|sale\nb,rock,,\n")
    done = deployment.run("items", "load", table)
    table.write_text("item_id,price,tags\na,8,\n")
    deployment.json("items", "load", table)
    deployment.json("items", "remove", "a")
    deployment.json("items", "add", "a")
    deployment.json("items", "add", "b", "--attributes", 'year=1999,zip="10115",tags=x|y')

    expected = {
        "a": {"category": "jazz", "price": 8},
        "b": {"category": "rock", "year": 1999, "zip": "10115", "tags": ["x", "y"]},
    }
    assert "category (text), price (number), tags (text)" in done.stdout
    assert deployment.json("items", "list")["attributes"] == expected
    compacted = {item["item_id"]: item["attributes"] for item in deployment.messages("items")}
    assert compacted == expected


def test_an_embedding_and_a_long_description_outlast_every_later_change(deployment, tmp_path):
    table, long = tmp_path / "items.csv", "word " * 99 + "end"
    table.write_text(f"item_id,description,vector\na,{long},0.1|-2\nb,short,3|4\n")
    deployment.json("items", "load", table, "--column", "embedding=vector")
    table.write_text("item_id\na\n")
    deployment.json("items", "load", table, "--sync")
    deployment.json("items", "remove", "a")
    deployment.json("items", "add", "a", "--attributes", "price=3")

    compacted = {item["item_id"]: item for item in deployment.messages("items")}
    assert [compacted[name]["embedding"] for name in "ab"] == [[0.1, -2], [3, 4]]
    assert compacted["a"]["attributes"] == {"description": long, "price": 3}


def test_sync_makes_the_catalogue_equal_the_file(deployment, tmp_path):
    table = tmp_path / "items.csv"
    table.write_text("item_id,category\nkept,jazz\nnew,rock\n")
    deployment.json("items", "add", "kept", "gone", "--attributes", "colour=red")

    done = deployment.json("items", "load", table, "--sync")

    assert done == {"added": 1, "removed": 1, "active": 2}
    assert deployment.json("items", "list") == {
        "active": ["kept", "new"],
        "attributes": {"kept": {"category": "jazz"}, "new": {"category": "rock"}},
    }


def test_sync_leaves_half_of_a_catalogue_unless_it_is_forced(deployment, tmp_path):
    table, ids = tmp_path / "items.csv", [f"i{n:02}" for n in range(20)]
    deployment.send("items", *({"item_id": name, "active": True} for name in ids))
    table.write_text("\n".join(ids[:9]))

    refused = deployment.run("items", "load", table, "--sync")

    assert refused.returncode == 2 and len(deployment.records("items")) == 20
    assert "9 active items of 20" in refused.stderr and "--force" in refused.stderr
    assert deployment.json("items", "load", table, "--sync", "--force")["active"] == 9
    deployment.send("items", *({"item_id": name, "active": True} for name in ids))
    table.write_text("\n".join(ids[:10]))
    assert deployment.json("items", "load", table, "--sync")["active"] == 10


def test_rank_sends_attributes_and_context(deployment):
    deployment.json("items", "add", "a")
    deployment.start("ranker").ready()

    flags = "--attributes", "country=DE,member=true", "--context-items", "a", "--visible", 2
    response = deployment.json("rank", *flags, "--timeout", 120)

    assert response["attributes"] == {"country": "DE", "member": True}
    assert (response["items"], response["context_items"], response["visible"]) == (["a"], ["a"], 2)
