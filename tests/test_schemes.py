import pytest

from thmm.dataset_builder.errors import InputError
from thmm.dataset_builder.labels import split_cell
from thmm.schemes import cpc, custom


@pytest.mark.parametrize(
    "symbol",
    ["H04L 9/32", "H04L9/3247", "h04l  9 / 32", "H04L009/32", "H04L0009320000", "H04L 9/32 (2013.01)", "H 04 L 9/32"],
)
def test_spellings_of_a_symbol(symbol):
    assert cpc.path_of(symbol) == ("H", "H04", "H04L", "H04L9/00")


@pytest.mark.parametrize("symbol", ["Z01B", "H4L", "H04LL", "H04L 9/x", "battery", "", "H04L9/32 G06F"])
def test_a_malformed_symbol_is_named_with_its_place(symbol):
    with pytest.raises(InputError, match=f"a.csv, row 3: the label {symbol!r}"):
        cpc.labels_of({"labels": ["A01B", symbol], "codes": []}, 3, "a.csv, row 3")


def test_symbols_are_cut_to_the_level_and_main_groups_come_from_the_codes():
    record = {"labels": ["H04L 9/32", "G06F"], "codes": ["G06F21/31"]}
    assert cpc.labels_of(record, 2, "") == ["H", "H04", "G", "G06"]
    assert [label for label in cpc.labels_of(record, 4, "") if "/" in label] == ["H04L9/00", "G06F21/00"]


def table(tmp_path, text):
    (tmp_path / "taxonomy.csv").write_text(text, encoding="utf-8")
    return custom.from_table(tmp_path / "taxonomy.csv")


def tree(categories):
    return {label: category.parent for label, category in categories.by_label.items()}


def test_paths_make_a_tree_with_equal_names_under_different_parents():
    categories = custom.from_paths(["Cell > Anode > Other", "cell>anode", "Cell > Anode", "Pack › Other", "none"])
    assert tree(categories) == {
        "Cell": None,
        "Pack": None,
        "Cell > Anode": "Cell",
        "Pack > Other": "Pack",
        "Cell > Anode > Other": "Cell > Anode",
    }
    assert categories.labels_of(["ANODE", "none"], "") == ["Cell", "Cell > Anode"]
    with pytest.raises(InputError, match="row 2: the label 'Other' fits several"):
        categories.labels_of(["Other"], "row 2")


def test_a_tables_categories_are_found_by_code_title_or_path(tmp_path):
    categories = table(tmp_path, "Code;Parent;Title;Description\n1.1;1;Anode;The minus side\n1;;Cell;\n02;;Pack;\n")
    assert tree(categories) == {"1.1": "1", "1": None, "02": None}
    for written in ("1.1", "anode", "Cell > Anode", "1 > 1.1"):
        assert categories.labels_of([written], "") == ["1", "1.1"]
    assert categories.labels_of(["Anode, Pack"], "") == ["1", "1.1", "02"]
    with pytest.raises(InputError, match=r"'Anoed' is not in the taxonomy\. Did you mean 'Anode'"):
        categories.labels_of(["Anoed"], "")


@pytest.mark.parametrize(
    "text",
    [
        "name,parent\nCell,\nPack,\nOther,Cell\nOther,Pack\n",
        "path,description\nCell > Other,one\nPack > Other,two\n",
        "Category,Subcategory\nCell,Other\nPack,Other\n",
    ],
)
def test_a_table_without_codes(tmp_path, text):
    assert tree(table(tmp_path, text)) == {"Cell": None, "Pack": None, "Cell > Other": "Cell", "Pack > Other": "Pack"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,c\nb,a\nc,b\nd,c\n", "cycle, a > b > c > a"),
        ("a,a\n", "cycle, a > a"),
        ("a,\nb,x\n", "row 3: the parent 'x' of 'b' is not in"),
        ("a,\nb,a\nb,a\n", "row 4: 'b' is already defined"),
        ("a,\n,a\n", "row 3: a category needs a code"),
        ("a,\nb,\nx,a\nx,b\ny,x\n", "the parent 'x' fits several"),
        ("c0,\n" + "".join(f"c{i + 1},c{i}\n" for i in range(70)), "over 64 levels"),
    ],
)
def test_a_faulty_table_is_named(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, "code,parent\n" + rows)


def test_unknown_headers_are_not_passed_over_in_silence(tmp_path, caplog):
    with pytest.raises(InputError, match="Oberkategorie, Titel are not among"):
        table(tmp_path, "Code;Oberkategorie;Titel\n1;;Zelle\n2;1;Anode\n")
    assert tree(table(tmp_path, "Code,ParentCode,Label,Owner\n1,,Cell,x\n2,1,Anode,y\n")) == {"1": None, "2": "1"}
    assert "Owner are not among" in caplog.text


def test_names_that_the_reader_split_are_joined_again(tmp_path):
    categories = table(tmp_path, 'title,description\n"Cells; packs",a\n"Locks, keys",b\nLocks,c\nKeys,d\n')
    assert categories.labels_of(["Keys", "Cells", "packs", "Locks", "keys"], "") == [
        "Keys",
        "Cells; packs",
        "Locks, keys",
    ]


def test_a_name_may_hold_any_mark_that_joins_labels(tmp_path):
    names = ["AC|DC", "Cells;packs", "In | out"]
    categories = table(tmp_path, "title,description\n" + "".join(f'"{name}",x\n' for name in names))
    assert categories.labels_of(split_cell("; ".join(names)), "") == names


def test_an_outline_repeats_the_levels_above(tmp_path):
    categories = table(tmp_path, "Level 1,Level 2,Level 3\nCell,,\n,Anode,Silicon\n,,Graphite\nPack,Case,\n,Fan,\n")
    assert tree(categories).keys() == {
        *("Cell", "Cell > Anode", "Cell > Anode > Silicon", "Cell > Anode > Graphite"),
        *("Pack", "Pack > Case", "Pack > Fan"),
    }


def test_codes_beside_levels_name_the_categories(tmp_path, caplog):
    categories = table(tmp_path, "Code,Level 1,Level 2\nC,Cell,\nC1,Cell,Anode\nP1,Pack,Fan\n")
    assert tree(categories) == {"C": None, "C1": "C", "P1": "Pack", "Pack": None}
    assert categories.labels_of(["cell > anode", "p1"], "") == ["C", "C1", "Pack", "P1"]
    assert not caplog.text


def test_a_rare_label_that_resembles_a_common_one_is_pointed_out(caplog):
    custom.from_paths(["Cell > Anode", "Type 1"] * 6 + ["Cell > Anoed", "Cell > Cathode", "Pack > Anodes", "Type 2"])
    (message,) = caplog.messages
    assert message.startswith("'Cell > Anoed'") and "'Cell > Anode' was meant" in message


@pytest.mark.parametrize("symbol", ["G11B/85", "G11B000/85"])
def test_a_symbol_without_a_main_group_is_its_subclass(symbol):
    assert cpc.labels_of({"labels": [], "codes": [symbol]}, 4, "") == ["G", "G11", "G11B"]
