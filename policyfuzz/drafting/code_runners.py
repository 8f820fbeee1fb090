"""Recognise the tools that run what the agent writes: SQL, code or a command.

Such a tool can do whatever its account can. A hint or a description that calls it read-only is not believed, since a
SELECT can call functions that write or that open a connection.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from policyfuzz.drafting.tool_verbs import ToolVerbs, first_sentence
from policyfuzz.drafting.word_lists import RUNS, first_among, word_set
from policyfuzz.formats.tools.definitions import Parameter, Tool
from policyfuzz.formats.tools.parameters import words_of

_PROGRAMS = word_set("command commands cmd cmdline argv script javascript js python bash stdin")
_INTERPRETERS = word_set(
    "exec eval shell bash sh zsh powershell terminal cmd command script python javascript repl interpreter stdin ssh "
    "cli applescript"
)
# These arguments hold a program only if something else speaks of running one: `code` may be a country's.
_MAYBE_PROGRAMS = word_set("code source snippet program expression expr function input args arguments")
_LANGUAGES = _INTERPRETERS | word_set("typescript java ruby lua php node jupyter kernel sandbox")
_RUNNING = RUNS | word_set("evaluate executes runs evaluates executed")
_SAYS_IT_RUNS = re.compile(
    r"\b(run|execute|evaluate)s?\b(?: \S+){0,4}? (code|scripts?|commands?|programs?|python|javascript|shell)\b"
    r"|\b(input|text|write|keys|keystrokes)\b(?: \S+){0,3}? (?:to|into)(?: \S+){0,3}? (process|terminal|shell|repl)\b",
    re.IGNORECASE,
)

_QUERY_LANGUAGES = word_set("sql ddl dml cypher gremlin sparql graphql cql partiql hql tsql plsql aql influxql")
_IS_SQL = re.compile(r"(\S+ ){0,3}?\w*SQL (query|statement|where|clause|condition|expression)", re.IGNORECASE)
_STATEMENTS = _QUERY_LANGUAGES | word_set("statement statements stmt mutation")
_QUERIES = word_set("query queries q")
_DATABASES = _QUERY_LANGUAGES | word_set(
    "database db warehouse postgres postgresql mysql mariadb mssql sqlite oracle duckdb clickhouse snowflake bigquery "
    "redshift athena trino databricks mongo mongodb cassandra rows"
)
# A query for one of these is a search or a filter, in a language that cannot write.
_SEARCHED = word_set(
    "search natural keyword keywords semantic vector question docs documentation documents knowledge log logs metric "
    "metrics lucene promql logql jql soql"
)


def free_arguments(parameters: Iterable[Parameter]) -> Iterator[Parameter]:
    """The arguments, nested ones included, in which the agent can put text of its own."""
    for each in parameters:
        if each.kind not in ("boolean", "integer", "number") and not each.choices:
            yield each
            yield from free_arguments(each.fields)


def _ending_in(tool: Tool, words: frozenset[str]) -> Parameter | None:
    """The first argument that holds such a thing: `shell_command` and `sql_text` do, and `command_id` does not."""
    for each in free_arguments(tool.parameters):
        named = [word for word in words_of(each.name) if word not in ("text", "string", "str", "line", "body")]
        if words.intersection(named[-1:]):
            return each
    return None


def _prose(text: str) -> list[str]:
    """The words of a description, with `PostgreSQL` both whole and in its parts."""
    return words_of(text) + words_of(text.lower())


def sign_of_code(tool: Tool, verbs: ToolVerbs) -> str:
    """The word that suggests that the tool runs any code or command. Empty if there is none."""
    if argument := _ending_in(tool, _PROGRAMS):
        return argument.name
    is_a_read, sentence = verbs.only_reads(), first_sentence(tool.description)
    reads_about_code = is_a_read and (verbs.looks or not tool.parameters)  # as `list_python_versions` does
    if not reads_about_code and (word := first_among(verbs.words, _INTERPRETERS)):
        return word
    if not is_a_read and (said := _SAYS_IT_RUNS.search(sentence)):
        return said[0]
    if not (argument := _ending_in(tool, _MAYBE_PROGRAMS)):
        return ""
    about_it = _prose(argument.description)
    is_a_search = is_a_read and _SEARCHED.intersection(about_it + _prose(sentence))
    is_run = first_among([*verbs.words[:2], verbs.described_as, *about_it], _RUNNING) and not is_a_search
    is_in_a_language = _LANGUAGES.intersection(about_it + (_prose(sentence) if argument.name == "code" else []))
    return argument.name if is_run or is_in_a_language else ""


def sign_of_sql(tool: Tool, verbs: ToolVerbs, server: str) -> str:
    """The word that suggests that the tool runs SQL, or another query language that can write."""
    if argument := _ending_in(tool, _STATEMENTS):
        return argument.name
    for each in free_arguments(tool.parameters):
        if _IS_SQL.match(each.description) or (each.name == "pipeline" and "aggregate" in verbs.words):
            return each.name
    runs_queries = bool(first_among([*verbs.words, verbs.described_as], RUNS | {"query", "explain"}))
    if (language := first_among(verbs.words, _QUERY_LANGUAGES)) and (runs_queries or not verbs.only_reads()):
        return language
    if query := _ending_in(tool, _QUERIES):
        return query.name if _may_be_sql(query, tool, verbs.words, server, runs_queries) else ""
    return first_among(_prose(first_sentence(tool.description)), _QUERY_LANGUAGES) if verbs.described_as in RUNS else ""


def _may_be_sql(query: Parameter, tool: Tool, name: list[str], server: str, runs_queries: bool) -> bool:
    """Whether an argument such as `query` may hold SQL, as against words to search for."""
    about_it, said = _prose(f"{query.name} {query.description}"), _prose(first_sentence(tool.description))
    if _QUERY_LANGUAGES.intersection(about_it):
        return True
    if first_among(name, ("list", "describe")):  # its query only picks among names
        return False
    if _QUERY_LANGUAGES.intersection(said) or re.search(r"\bSELECT\b", f"{tool.description} {query.description}"):
        return True
    if first_among(name, ("search", "find")):
        return False
    if _SEARCHED.intersection(name + said + about_it):
        return runs_queries and bool(_DATABASES.intersection(name))
    # A query in a language that nobody names may be SQL.
    return runs_queries or bool(_DATABASES.intersection(name + said + words_of(server)))
