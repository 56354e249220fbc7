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
