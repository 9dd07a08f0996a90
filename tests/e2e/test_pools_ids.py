"""`protocol = json` and `tagged`: replies that carry their message's id."""

import json
import re

import pytest
from harness import wait_for
from pools import Background, dead_letters, map_lines, pool, wait_load

LARGEST = 16 << 20
HEAD = r"""
import json, os, sys, time
def request(line):
    return json.loads(line).values() if line[0] == "{" else line[:-1].split("\t", 1)
def reply(tag, body):
    is_json = line[0] == "{"
    print(json.dumps({"id": tag, "body": body}) if is_json else f"{tag}\t{body}")
for line in sys.stdin:
    tag, body = request(line)
"""
both = pytest.mark.parametrize("protocol", ["json", "tagged"])


def run(tree, protocol, *statements, **keys):
    tree.write("r.py", HEAD + "".join(f"    {statement}\n" for statement in statements))
    tree.up(pool(command="python3 r.py", protocol=protocol, **keys))


def test_json_carries_any_text_through_the_manuals_example(tree):
    tree.up(pool(command="jq -c '{id, body: (.body | ascii_upcase)}'", protocol="json"))
    text = 'a"\\\n\r\t\0é😀'
    assert tree.ctl("call", "p", input=text.encode()).stdout.decode() == "A" + text[1:] + "\n"
    assert b"UTF-8" in tree.ctl("call", "p", input=b"\xff", code=1).stderr


@both
def test_ids_are_long_and_follow_no_count(tree, protocol):
    run(tree, protocol, "reply(tag, tag)", size=2)
    ids = map_lines(tree, "p", range(200))
    assert all(re.fullmatch(r"[1-9]\d{15}", tag) and int(tag) < 2**53 for tag in ids)
    numbers = sorted(map(int, ids))
    assert min(b - a for a, b in zip(numbers, numbers[1:])) > 1


@both
@pytest.mark.parametrize("result, replies", [("body.upper()", "AB"), ("body", "ab")])
def test_a_reply_is_found_after_output_with_no_newline(tree, protocol, result, replies):
    run(tree, protocol, "print('Loading… {\"50', end='')", f"reply(tag, {result})")
    assert map_lines(tree, "p", "ab") == list(replies)
    tree.wait_output('Loading… {"50')


@both
def test_a_debug_print_of_the_request_is_no_reply(tree, protocol):
    wait = "while not os.path.exists('open'): time.sleep(0.002)"
    run(tree, protocol, "print('got', line, end='')", wait, "reply(tag, body.upper())")
    job = Background(tree, "map", "p", messages=["a", "1", "b"])
    tree.wait_output("got ")
    wait_load(tree, held=1)
    tree.write("open", "")
    assert job.finish() == ["A", "1", "B"]


@both
def test_nor_is_it_for_a_routee_that_gave_messages_back_and_awaits_more(tree, protocol):
    batch = "print('got', line, end=''); kept = tag; continue"
    steps = [f"if body == 'a': {batch}", "if body == 'b': reply(kept, 'A')", "reply(tag, body)"]
    run(tree, protocol, *steps, window=2)
    assert map_lines(tree, "p", ["same"]) == ["same"]
    job = Background(tree, "call", "p", "a")
    wait_for(lambda: "print a newline before each reply" in job.errors, "the advice")
    assert map_lines(tree, "p", ["b"]) == ["b"]
    assert job.finish() == ["A"]


@pytest.mark.parametrize(
    "printed, answer",
    [
        ('{ "body" : "x" , "id" : "@" , "took" : 1 }\r', {"reply": "x"}),
        ('{"id":@,"body":"x","error":""} and more', {"reply": "x"}),
        ('{"id":"@","body":[0.1,null],"error":null}', {"reply": "[0.1,null]"}),
        ('{"id":"@","body":0.30000000000000004}', {"reply": "0.30000000000000004"}),
        ('{"id":"@","body":"x","error":"no"}', {"fault": "refused", "error": "no"}),
        ('{"id":"@","error":{"code":7}}', {"fault": "refused", "error": '{"code":7}'}),
        ('{"id":"@","msg":"log"}\n{"id":"@","body":"x"}', {"reply": "x"}),
        ('{"job":{"id":"@","body":"log"}}\n{"id":"@","body":"x"}', {"reply": "x"}),
        ('{"id":"@","body":"a "quoted" word"}', {"fault": "invalid"}),
    ],
)
def test_json_replies_as_programs_write_them(tree, printed, answer):
    run(tree, "json", f"print({printed!r}.replace('@', tag))")
    result = tree.ctl("call", "--json", "p", "message", code=int("fault" in answer))
    assert answer.items() <= json.loads(result.stdout).items()


def test_the_largest_message_passes_however_it_is_escaped(tree):
    tree.up(pool(command="cat", protocol="json"))
    largest = b'"' * LARGEST
    assert tree.ctl("call", "p", input=largest).stdout == largest + b"\n"


@pytest.mark.parametrize("protocol", ["lines", "tagged"])
def test_a_cr_that_would_cut_a_message_is_refused(tree, protocol):
    tree.up(pool(command="cat", protocol=protocol))
    result = tree.ctl("map", "p", input=b"a\nb\rc\nd\n", code=1)
    assert result.stdout == b"a\n\nd\n"
    assert b"line break" in result.stderr
    assert dead_letters(tree) == []


def test_a_router_refuses_what_any_of_its_routees_cannot_carry(tree):
    pools = pool("a", command="cat", protocol="json") + pool("b", command="cat")
    tree.up(pools + "[router:r]\nroutees = a b\n")
    assert tree.ctl("call", "a", "x\ny").stdout == "x\ny\n"
    for message in [b"x\ny", b"\xff"] * 2:
        tree.ctl("call", "r", input=message, code=1)


@both
def test_a_routee_that_forgets_the_id_is_explained(tree, protocol):
    run(tree, protocol, "print(body)", stop_timeout="10ms")
    job = Background(tree, "call", "p", "a")
    wait_for(lambda: "none was a reply" in job.errors)
    assert "buffering" not in job.errors
