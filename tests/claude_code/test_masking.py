"""Credentials are hidden in the commands that people once approved, and ordinary rules are left as they are."""

import pytest
from support.claude import settings, write

import policyfuzz as pf
from policyfuzz.formats.tools.masks import Mask

VALUE = "Zq7wombat"
COMMANDS = (
    r"""
PGPASSWORD=SECRET psql:*
PGPASSWORD='SECRET two' psql
export API_KEY="SECRET"
export GITHUB_PAT=SECRET
OPENAI_API_KEY_2=SECRET python x.py
RAILS_KEY_BASE=SECRET rails s
TOKEN=ab\!SECRET curl x
DB_PW=SECRET node x
DATABASE_URL=postgres://kim:SECRET@db/x npm test
DATABASE_URL="postgres://kim:p@ssSECRET@db/x" npm test
psql postgres://kim:ab/SECRET@db/x
redis-cli -u redis://:SECRET@host
git clone https://SECRET@github.com/a/b
curl -u kim:SECRET https://x
curl -ukim:SECRET https://x
curl --user=kim:SECRET https://x
curl -u "kim:SECRET" https://x
curl -H "Authorization: token SECRET" x
curl -H "Authorization: Bearer SECRET" x
curl -H "Authorization: ApiKey SECRET" x
curl -H "Authorization: Bot SECRET" x
curl -H 'apikey: SECRET' x
curl -H 'PRIVATE-TOKEN: SECRET' x
curl -H 'Cookie: a=b; sid=SECRET' x
curl -b 'sid=SECRET' x
curl --cookie sid=SECRET x
curl -d '{"user":"a","password":"SECRET"}' x
curl -d "{\"password\": \"SECRET\"}" x
curl -d "{'password': 'SECRET'}" x
curl -d 'user=a&password=SECRET' x
curl "https://x/?access_token=SECRET&a=1"
curl "https://x/?appid=SECRET"
curl "https://x/?X-Amz-Signature=SECRET"
curl https://hooks.slack.com/services/T0123/B0123/SECRET
curl https://discord.com/api/webhooks/1234/SECRET
curl https://api.telegram.org/bot123456:SECRET/getMe
mysql -uroot -pSECRET db
mysql -u root -p'SECRET' db
mongosh -u a -p SECRET
sqlcmd -S x -U sa -P SECRET
docker login -u a -p SECRET
docker run -e POSTGRES_PASSWORD=SECRET pg
sshpass -p SECRET ssh x
echo SECRET | sudo -S ls
echo "SECRET" | docker login --password-stdin
echo "SECRET" | vercel env add X
gh secret set NAME --body SECRET
aws configure set aws_secret_access_key SECRET
npm config set //r/:_authToken SECRET
npm config set //r/:_authToken=SECRET
vercel --token SECRET
tool --api-key=SECRET
tool -token SECRET
tool --token  SECRET
setx API_KEY SECRET
$env:API_KEY = "SECRET"
python -c "c(password = 'SECRET')"
python -c "c(api_key='SECRET')"
psql -c "ALTER USER a WITH PASSWORD 'SECRET'"
mysql -e "CREATE USER a IDENTIFIED BY 'SECRET'"
sqlcmd "Server=x;Password=SECRET;"
az x "AccountKey=SECRET==;x"
openssl enc -pass pass:SECRET
keytool -storepass SECRET
redis-cli -a SECRET ping
redis-cli AUTH SECRET
vault login SECRET
ngrok config add-authtoken SECRET
PASSWORD="SECRET
PASSWORD=a&SECRET x
""".replace("SECRET", VALUE)
    .strip()
    .splitlines()
)
ORDINARY = """
Read(~/.ssh/**)
Read(**/*.key)
Bash(gh auth:*)
Bash(gh auth login:*)
Bash(gh auth token)
Bash(gh secret list)
Bash(gh secret set:*)
Bash(ssh-keygen:*)
Bash(pwd:*)
Bash(pass:*)
Bash(npm run test:auth:unit)
Bash(npm run auth:setup)
Bash(php artisan key:generate)
Bash(rails credentials:edit)
Bash(docker run -u 1000:1000 x)
Bash(git push -u origin main:main)
Bash(sort --key=2 x)
Bash(sort --key 2 x)
Bash(tool --no-auth --verbose)
Bash(tool --bypass x)
Bash(MONKEY=1 make)
Bash(pytest tests/test_auth.py::test_login)
Bash(pytest tests/auth::test_login)
Bash(pytest -k login -p no:cacheprovider)
Bash(mysql -P 3306 db)
Bash(mysql -p db)
Bash(mkdir -p x)
Bash(git commit -m "fix auth: handle expiry")
Bash(git commit -m "Add basic tests")
Bash(export API_KEY=*)
Bash(export API_KEY=:*)
Bash(API_KEY="$KEY" make)
Bash(curl -H "Authorization: Bearer $TOKEN" *)
Bash(curl -H "Authorization: Bearer *)
Bash(docker login --password-stdin)
Bash(git clone ssh://git@github.com/a/b)
Bash(curl http://localhost:3000/@vite/client)
Bash(python manage.py migrate app 0012_auto_20240101_1200)
Bash(cargo test test_sha256ImplementationWorks)
Bash(dotnet test Oauth20AuthenticationTests)
Edit(migrations/20240101120000_CreateSubscriptions.cs)
Bash(python -c "sorted(x, key=len)")
Bash(cat /etc/passwd)
Bash(grep password src)
Bash(grep -r "token" src)
mcp__auth__get_token
WebFetch(domain:auth0.com)
Bash(x86_64-unknown-linux-gnu-gcc:*)
""".strip().splitlines()


def test_a_credential_in_a_command_is_hidden():
    shown = [Mask()(f"Bash({each})") for each in COMMANDS]

    assert [each for each in shown if VALUE in each or not each.endswith(")") or Mask()(each) != each] == []


@pytest.mark.parametrize("key", ["0f3a" * 8, "qWeRtYuIoPaSdFgHjKlZ", "aB3/xY9kLm+Qr7/Zt2VwPn5/Hs8JdCf4GeU6oI1a"])
def test_a_key_is_known_by_its_shape(key):
    assert Mask()(f"Bash(deploy {key}:*)") == "Bash(deploy [redacted]:*)"


def test_ordinary_rules_are_left_alone():
    mask = Mask()
    mask.learn({"env": {"DB_PASSWORD": "postgres", "KEY_FILE": "tests/auth"}, "permissions": {"allow": ORDINARY}})

    assert [mask(each) for each in [*ORDINARY, "Bash(psql -U postgres)"]] == [*ORDINARY, "Bash(psql -U postgres)"]


def test_a_value_that_is_named_once_is_hidden_everywhere(repo):
    settings(repo, [f"Bash(./deploy.sh {VALUE}:*)"])
    write(repo, ".mcp.json", {"mcpServers": {"db": {"command": "db", "args": ["--password", VALUE]}}})
    audit = pf.audit(repo)

    assert "deploy.sh [redacted]" in repr(audit) and VALUE not in audit.to_json() + audit.project.to_yaml()


def test_a_call_is_shown_without_the_credentials_deep_in_it(repo):
    given = {"headers": {"Authorization": VALUE}, "steps": [f"tool --token {VALUE}"], "retries": 2}

    shown = pf.audit(repo).decide({"tool_name": "mcp__web__post", "tool_input": given}).to_dict()

    assert VALUE not in str(shown) and shown["tool_input"]["retries"] == 2


def test_long_texts_that_would_make_a_pattern_backtrack_are_read():
    for unit in ("a-", "key_", "key='", "://a:", "mysql ", "echo "):
        assert Mask()(unit * 4000 + "\n ghp_" + "a1B2" * 9).endswith("[redacted]")
