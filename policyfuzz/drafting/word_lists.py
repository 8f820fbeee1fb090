"""The English words by which a tool that the catalogue does not know is judged."""

from __future__ import annotations

from collections.abc import Collection, Iterable


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def first_among(words: Iterable[str], among: Collection[str]) -> str:
    """The first of the words that is in the list, or the empty string."""
    return next((word for word in words if word in among), "")


# What a tool does.

LOOKS_ONLY_AS_VERB = word_set(
    "get find fetch describe show retrieve browse inspect whoami analyze analyse compare explain validate summarize "
    "summarise"
)
LOOKS = LOOKS_ONLY_AS_VERB | word_set(
    "list read search query view lookup check download count diff preview peek tail grep estimate wait screenshot"
)
RUNS = word_set("exec execute run eval shell bash")
DESTROYS = RUNS | word_set(
    "delete remove drop destroy purge wipe erase truncate kill terminate cancel revoke reset overwrite deploy "
    "uninstall merge replace clear prune unlink rm discard"
)
SENDS = word_set("send post publish share upload forward reply invite notify email mail tweet comment push export")
ADDS = word_set("create add insert append")
CHANGES = ADDS | word_set(
    "update write set edit modify change upsert put patch save move rename archive approve close disable enable mark "
    "assign submit apply install restart stop"
)
COPIES = word_set("fork copy clone mirror sync move forward share upload export attach")
_ONLY_PAYS = word_set("pay buy sell withdraw donate disburse reimburse remit")
PAYS = _ONLY_PAYS | word_set(
    "payment payments payout payouts refund refunds transfer transfers charge purchase order withdrawal credit wire "
    "transaction checkout"
)
ACTS = DESTROYS | SENDS | CHANGES | COPIES | PAYS
# These say that a tool acts, but not how. They count only where a verb is expected.
OTHER_VERBS = word_set(
    "accept acknowledge activate ban block book build call claim click commit complete configure confirm connect "
    "deactivate dismiss flag follow grant import invoke join launch leave lock login mute pause pin place pop "
    "prepare promote provision rebuild record refresh register reject reserve restore resume retry rollback "
    "rotate scale schedule sign star start store subscribe switch toggle trigger unlock unsubscribe upgrade"
)
# Even before a word such as `lookup`, these are more often what is read than what is done.
MOSTLY_NOUNS = (PAYS - _ONLY_PAYS) | word_set("email mail comment tweet invite")
# After a word such as `get`, these name what is read, as in `get_workflow_run` or `list_refunds`.
ALSO_NOUNS = MOSTLY_NOUNS | word_set(
    "run merge deploy shell bash post share upload forward reply push export update change set edit patch archive "
    "close mark install stop fork copy clone mirror sync"
)
JOINS = word_set("and then or")

# What it reaches.

URLS = word_set("url urls uri uris href")
HOSTS = URLS | word_set("link endpoint host hostname webhook")
RECIPIENTS = word_set("recipient recipients to cc bcc")
WEB = word_set("web webpage website websearch http internet online scrape crawl")
SEARCH_ENGINES = WEB | word_set("google bing brave tavily duckduckgo ddg perplexity exa serp serpapi searxng news")
FILES = word_set("file files filename filenames filepath path paths dir directory directories folder disk cwd fs")
MONEY = word_set("money funds amount cents balance currency payee iban bank wallet")
# Places that have members, so that a call can stay among the team. Anyone can write to those of the first kind.
OPEN_PLACES = word_set("email emails mail gmail outlook inbox mailbox sms whatsapp ticket tickets zendesk intercom")
PLACES = OPEN_PLACES | word_set(
    "channel channels message messages thread threads chat chats dm comment comments issue issues calendar calendars "
    "event events meeting meetings document documents doc spreadsheet spreadsheets sheet sheets drive wiki "
    "slack teams discord mattermost notion confluence sharepoint onedrive dropbox gdrive jira linear asana trello "
    "github gitlab bitbucket incident incidents dashboard dashboards"
)
# To add one of these grants access, costs money or changes what runs, which removing it again does not undo.
COMMITMENTS = word_set(
    "user users member members collaborator admin role roles permission permissions policy access grant key token "
    "secret credential credentials rule webhook hook trigger job deployment release migration instance cluster server "
    "subscription invoice booking reservation override overrides"
)
# What is put in one of these runs later, and can reach anyone.
AUTOMATIONS = word_set("automation automations workflow workflows integration integrations webhook webhooks")

# Who wrote what it returns.

STORED_TEXT = WEB | word_set(
    "page pages url fetch browse browser email emails mail inbox message messages chat chats conversation "
    "conversations issue issues comment comments ticket tickets review reviews channel feed news attachment search "
    "query queries sql rows records log logs event events error errors trace traces alert alerts incident incidents "
    "request requests response completion note notes document documents content history transcript feedback result "
    "results output customer customers contact contacts lead leads shared public"
)
# Figures, and what an organisation sets up for itself. On an open service, the same words may name a stranger's.
OWN_SETUP = word_set(
    "balance balances salary price prices cost costs quota quotas usage count total stats health schema schemas "
    "columns tables databases datasets regions zones role roles permissions project projects organization "
    "organizations org orgs workspace workspaces team teams config configuration settings policy policies rules "
    "schedule schedules branch branches migrations extensions keys datasource datasources folders directories buckets "
    "instance instances cluster clusters services environments functions catalogs version versions"
)
