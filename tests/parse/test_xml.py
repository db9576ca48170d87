"""Fields that no parser reads are left out before the XML is parsed."""

import inspect
import re

import pytest

from sgeguard.model.errors import GuardError
from sgeguard.model.snapshot import Piece
from sgeguard.parse.gridengine import job_xml, qstat_xml
from sgeguard.parse.xml import Cells, parse_xml


def cells(*lines):
    return Cells(parse_xml(Piece("job-xml", "\n".join(["<job>", *lines, "</job>"])), "uid gid"))


def test_only_the_named_fields_are_left_out():
    assert cells("  <uid>7</uid>", "  <uids>8</uids>", "  <gid></gid>\r") == {"uids": "8"}


def test_a_value_keeps_its_lines():
    assert cells("  <reason>one", "  two", "", "three", "  </reason>") == {"reason": "one\n  two\n\nthree"}


def test_a_field_on_the_line_of_an_unread_one_stays():
    assert cells("<uid>7</uid><name>a</name><gid>7</gid>", "<gid>7", "</gid><owner>b</owner>").items() >= {
        ("name", "a"),
        ("owner", "b"),
    }


def test_a_fault_is_reported_at_its_line_in_the_file():
    with pytest.raises(GuardError, match=r"job-xml:4: the XML is malformed"):
        cells("  <uid>7</uid>", "  <gid>7</gid>", "  <name>a</owner>")


@pytest.mark.parametrize("parser", [job_xml, qstat_xml])
def test_no_parser_asks_for_a_field_that_it_leaves_out(parser):
    asked_for = set(re.findall(r'"(\w+)"', inspect.getsource(parser)))
    assert "JB_owner" in asked_for
    assert asked_for & set(parser.UNREAD_FIELDS.split()) == set()
