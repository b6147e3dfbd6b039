import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.climb import make

from keepgain.errors import InputError
from keepgain.study.load import load_study, validate
from keepgain.study.place import find_place

CLEAN = 'goal = "Caf\u00e9"\neditable = ["src/**"]\n[measure]\ncommand = "sh bench.sh"\ntimeout = "1m 30s"\n'


def load(tmp_path, data):
    (tmp_path / "keepgain.toml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return load_study(find_place(tmp_path))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ('metrik = "ms"', "`measure.metrik` is not a known key. Did you mean `metric`?"),
        ('hidden = ["x"]', "`measure.hidden` is not a known key. It belongs at the top"),
        ('metric = "ms"', "needs `direction`"),
        ('direction = "down"', "`measure.direction` must be 'lower' or 'higher'"),
        ('min_gain = "5"', "`measure.min_gain` must be above zero: a percentage"),
        ("min_gain = 5%", 'needs quotes, as in min_gain = "5%"'),
        ("metric = \u201cms\u201d", "curly quotes"),
        ('regex = "\\d+"', "single quotes"),
        ('regex = "("', "`measure.regex` is not a regular expression"),
        ('[budget]\nexperiments = "5"', "`budget.experiments` is '5'. It must be a whole number"),
        ("[budget]\nusd = nan", "`budget.usd`"),
        ('[budget]\ndeadline = "soon"', "`budget.deadline` must be a date"),
        ('[[checks]]\ncommand = "x"\ntimeout = "soon"', "`checks[1].timeout` must be a time"),
        ('[proposer]\nkind = "command"', "`proposer.command` is missing"),
        ('[proposer]\nkind = "magic"', "`proposer.kind` is 'magic'. Use one of"),
        ("[measure.secondary.size]\nmaxx = 1", "`measure.secondary.size.maxx` is not a known key. Did you mean `max`?"),
    ],
)
def test_a_mistake_names_the_key_and_the_remedy(tmp_path, extra, message):
    with pytest.raises(InputError) as error:
        load(tmp_path, f"{CLEAN}{extra}\n")
    assert message in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_study_reads_the_same_however_it_was_saved(tmp_path, encoding):
    study = load(tmp_path, CLEAN.replace("\n", "\r\n").encode(encoding))
    assert (study.goal, study.measure.timeout) == ("Caf\u00e9", 90)


VALUES = st.recursive(
    st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=6)
    | st.dates()
    | st.sampled_from(["5%", "2m", "agent"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["command", "kind", "timeout", "min_gain", "deadline", "cases", "x"]), inner)
    ),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(["editable", "measure", "proposer", "budget", "checks", "models"]), VALUES))
def test_any_document_is_a_study_or_an_input_error(document):
    try:
        assert validate(tomllib.loads(CLEAN) | document, "it").editable
    except InputError as error:
        assert "`" in str(error)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"editable": ["src/**", "lib/**"]}, "`editable` has the pattern 'lib/**', which matches no committed file"),
        ({"hidden": ["answers"]}, "`hidden` has the pattern 'answers'"),
        ({"link": ["data"]}, "does not exist"),
        ({"link": ["src"]}, "git tracks"),
        ({"branch": "a..b"}, "`branch`"),
    ],
)
def test_a_path_that_names_nothing_is_refused(project, options, message):
    assert message in make(project, **options).run("check", status=2).stderr


def test_a_mended_typo_leaves_a_repository_a_repository(project):
    assert "matches no" in make(project, editable=["scr/**"]).run("check", status=2).stderr
    assert "plain folder" not in make(project).run("check").stdout


def test_init_from_flags_keeps_text_as_text(project):
    project.write({"src/value": "1\n"}).commit()
    command = 'echo "ms: $(cat src/value)" # \\ \'"""'
    flags = ["--command", command, "--regex", r"ms: (\d+)", "--direction", "higher", "--editable", "./src/**"]
    flags += ["--rule", "margin", "--min-gain", "0.5", "--check", "true", "--constraint", "a\nb", "--experiments", "7"]
    project.run("init", *flags, "--goal", "More")
    study = load_study(find_place(project.root))
    assert (study.measure.command, study.measure.min_gain, study.constraints) == (command, 0.5, ["a\nb"])
    assert (study.budget.plateau, study.budget.experiments) == (5, 7)
    assert project.json("check")["rule"] == "margin"
    assert "exists already" in project.run("init", *flags, status=2).stderr


def test_init_takes_a_build_a_link_a_jmespath_and_a_model(project):
    flags = ["--command", "./app", "--build", "make", "--link", "data", "--jmespath", "a.b", "--proposer", "openai:x"]
    assert "--direction" in project.run("init", *flags, "--editable", "*.c", "--yes", status=2).stderr
    project.run("init", *flags, "--editable", "*.c", "--direction", "lower")
    study = load_study(find_place(project.root))
    assert (study.measure.build, study.link, study.measure.jmespath) == ("make", ["data"], "a.b")
    assert (study.proposer[0].kind, study.proposer[0].model) == ("model", "openai:x")


def test_init_takes_the_columns_of_a_case_file(project):
    rows = "".join(f"t{n},b{n},{n % 2},{'xy'[n % 2]}\n" for n in range(40))
    project.write({"cases.csv": f"title,body,label,other\n{rows}"})
    assert "--cases" in project.run("init", "--prompt", "prompt.txt", status=2).stderr
    assert "--regex is not for" in project.run("init", "--cases", "cases.csv", "--regex", "ms", status=2).stderr
    assert "macro_f1" in project.run("init", "--cases", "cases.csv", "--metric", "ms", status=2).stderr
    flags = ["--experiments", "4", "--proposer", "codex", "--constraint", "Be brief", "--check", "true"]
    project.run("init", "--cases", "cases.csv", "--input", "title", "--input", "body", "--expected", "other", *flags)
    study = load_study(find_place(project.root))
    assert (study.measure.input, study.measure.expected) == (["title", "body"], "other")
    assert (study.budget.experiments, study.constraints, study.checks[0].command) == (4, ["Be brief"], "true")
    assert [proposer.agent for proposer in study.proposer] == ["codex"]


def test_init_of_a_skill_takes_the_common_flags(project):
    project.write({"tidy/SKILL.md": "---\nname: tidy\ndescription: Tidies.\n---\nAlways tidy.\n"})
    project.run("init", "tidy", "--goal", "Tidier", "--rule", "must-have", "--experiments", "2", "--proposer", "claude")
    study = load_study(find_place(project.root))
    assert (study.goal, study.referee.rule, study.budget.experiments) == ("Tidier", "must-have", 2)
    assert study.proposer[0].agent == "claude"


def test_init_from_questions(project):
    assert "--command" in project.run("init", status=2).stderr
    project.run("init", stdin="Faster\nsh bench.sh\nmake\nms\n\nsrc/**, lib/**\npytest -q\n\nclaude\n")
    study = load_study(find_place(project.root))
    assert (study.goal, study.editable, study.measure.direction) == ("Faster", ["src/**", "lib/**"], "lower")
    assert (study.checks[0].command, study.proposer[0].agent, study.budget.plateau) == ("pytest -q", "claude", 0)
