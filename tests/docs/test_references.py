"""What the manual names exists, and what exists is in the manual."""

import functools
import pkgutil
import re
from urllib.parse import unquote

import pytest
import typer
from docs.exemptions import COMMANDS, flags_of
from docs.pages import PAGES, ROOT, anchors, code_of, links, table_under, text_of

import chidu
from chidu.analysis.diagnosis import DIAGNOSES
from chidu.cli.app import app
from chidu.datasets.aliases import agent_field_named, field_named
from chidu.errors import ChiduError
from chidu.metrics import registry

each_page = pytest.mark.parametrize("doc", PAGES)
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")

OF_OTHER_TOOLS = {
    *("--lf", "pg_dump", "read_run", "list_runs", "list_feedback", "BOT_SECRET", "OPENAI_CUSTOM_HEADERS"),
    *("FORWARDED_ALLOW_IPS", "SSL_CERT_FILE", "LANGSMITH_API_KEY", "LANGSMITH_TRACING"),
    *("OTEL_BSP_SCHEDULE_DELAY", "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_HEADERS"),
    *("--warm-up", "warm_up"),  # The option that docs/architecture.md shows how to add.
}
"""Names in the manual that chidu's own code has no need to mention."""


@functools.cache
def commands():
    """Each command and group, by the words after `chidu`."""

    def walk(words, command):
        yield words, command
        for name, member in getattr(command, "commands", {}).items():
            yield from walk((*words, name), member)

    return dict(walk((), typer.main.get_command(app)))


def flags_in(*chosen):
    return {"--help", *(flag for command in chosen for it in command.params for flag in (*it.opts, *it.secondary_opts))}


@functools.cache
def words_in_the_code():
    files = [ROOT / "Makefile", ROOT / "pyproject.toml", *(ROOT / "src").rglob("*.py")]
    files += [ROOT / "tests" / it for it in ("conftest.py", "support.py", "compatibility/test_versions.py")]
    files += [file for folder in ("benchmarks", "tools") for file in (ROOT / folder).rglob("*.py")]
    return {word for file in files for word in re.findall(r"--[\w-]+|\w+", file.read_text(encoding="utf-8"))}


def names_in(cell):
    return re.findall(r"`([^`]+)`", cell)


@each_page
def test_links_lead_to_a_file_and_a_heading(doc):
    broken = []
    for link in [unquote(it) for it in links(doc) if "://" not in it]:
        path, _, anchor = link.partition("#")
        file = ((ROOT / doc).parent / path).resolve() if path else ROOT / doc
        if not file.exists() or (anchor and anchor not in anchors(file.relative_to(ROOT))):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("readme", ["README.md", "README.zh-CN.md"])
def test_a_readme_leads_to_every_page(readme):
    assert {page for page in PAGES if page.startswith("docs/")} - set(links(readme)) == set()


def test_the_readmes_give_the_same_figures():
    english, chinese = (
        [sorted(re.findall(r"\d[\d.,]*\d|\d", " ".join(row))) for row in table_under(*place)]
        for place in (("README.md", "Figures"), ("README.zh-CN.md", "实测数据"))
    )
    assert english == chinese


@each_page
def test_a_command_exists_and_has_the_flags_given_to_it(doc):
    for code in code_of(doc):
        if start := next(filter(code.startswith, COMMANDS), None):
            COMMANDS[start](code)
        elif found := re.match(r"(?:\S+/)?chidu (.*)", code):
            words, rest = (), found[1].split()
            while rest and rest[0].isalpha() and rest[0].islower() and hasattr(commands()[words], "commands"):
                words = (*words, rest.pop(0))
                assert words in commands(), code
            assert set(FLAG.findall(code)) <= flags_in(commands()[words]), code
            # As in `chidu key add | list | revoke`.
            assert all((*words[:-1], other) in commands() for other in re.findall(r" \| (\w+)", code)), code


@each_page
def test_a_flag_on_its_own_belongs_to_some_command(doc):
    plugin = FLAG.findall(text_of("src/chidu/testing/plugin/__init__.py"))
    scripts = re.findall(r"\b(?:benchmarks|tools)/\w+\.py", text_of(doc))
    known = {*flags_in(*commands().values()), *plugin, *(it for script in scripts for it in flags_of(ROOT / script))}
    named = {flag for code in code_of(doc) if code.startswith("--") for flag in FLAG.findall(code)}
    assert named - known - OF_OTHER_TOOLS == set()


@each_page
def test_python_names_and_paths_exist(doc):
    for code in code_of(doc):
        # Neither the settings file nor the span attribute is Python.
        if found := re.match(r"chidu(?!\.toml|\.project)(?:\.\w+)+(?=$|\()", code):
            assert pkgutil.resolve_name(found[0])
        if re.fullmatch(r"(?:\.ci|benchmarks|examples|src|tests|tools)/[\w./-]*", code):
            assert (ROOT / code).exists(), code


@each_page
def test_options_keys_and_variables_occur_in_the_code(doc):
    """Names with an underscore are too particular to occur there by chance."""
    named = {found[1] for code in code_of(doc) if (found := re.fullmatch(r"([A-Za-z]\w*_\w+)(?:[=@(].*)?", code))}
    known = words_in_the_code() | OF_OTHER_TOOLS
    assert {name for name in named - known if not registry.find_builtin(name)} == set()


def test_the_apis_routes_exist(server):
    served = server.get("/api/v1/openapi.json").json()["paths"]
    patterns = {re.sub(r"{.*?}", "[A-Z]+", path): {it.upper() for it in methods} for path, methods in served.items()}
    named = re.findall(r"`(GET|POST|DELETE) (/api/[^`?]+)", text_of("docs/server.md"))
    unknown = [it for it in named if not any(re.fullmatch(k, it[1]) and it[0] in v for k, v in patterns.items())]
    assert named and unknown == []


def test_column_names_are_read_as_the_fields_beside_them():
    pairs = []
    for field, _, others in [
        row for it in ("datasets", "agents") for row in table_under(f"docs/{it}.md", "Columns")[1:]
    ]:
        pairs += [(field, name) for name in re.split("[,;] ", others.replace("the opposite, ", "")) if name]
    for field, ragas, old_ragas, deepeval, *_ in table_under("docs/migrating.md", "Your data")[1:]:
        # DeepEval's `context` is read so only beside its other columns.
        pairs += [(field, name) for name in (ragas, old_ragas, deepeval) if name not in ("", "context")]
    assert len(pairs) > 60
    assert [it for it in pairs if f"`{field_named(it[1]) or agent_field_named(it[1])}`" != it[0]] == []


def test_the_metrics_in_the_tables_are_the_built_in_ones():
    sections = [("docs/metrics.md", it) for it in ("RAG", "Wording and form", "Abstention", "Embeddings")]
    rows = [row for place in [*sections, ("docs/agents.md", "Metrics")] for row in table_under(*place)[1:]]
    with pytest.raises(ChiduError) as refusal:
        registry.choose(["?"], {})
    known = re.search("Known: (.*), or your own", str(refusal.value))[1].split(", ")
    assert {name.split("@")[0] for row in rows for name in names_in(row[0])} == {name.split("@")[0] for name in known}


def test_the_diagnoses_in_the_table_are_the_real_ones():
    assert {names_in(row[0])[0] for row in table_under("docs/metrics.md", "Diagnosis")[1:]} == set(DIAGNOSES)


def test_every_command_flag_and_public_name_is_in_the_manual():
    manual = "\n".join(map(text_of, PAGES))
    unnamed = [
        words
        for words in commands()
        if words and not re.search(rf"{' '.join(['chidu', *words[:-1]])} (\w+ \| )*{words[-1]}\b", manual)
    ]
    unnamed += [name for name in chidu.__all__ if not re.search(rf"[`.]{name}\b", manual)]
    flags = {flag for command in commands().values() for it in command.params for flag in it.opts if FLAG.match(flag)}
    unnamed += sorted(flags - set(FLAG.findall(manual)))
    assert unnamed == []
