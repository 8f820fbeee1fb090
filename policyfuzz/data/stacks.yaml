# What each build tool needs in Claude Code's sandbox. Model-labelled, from the tools' documentation.
#
#   files     Names that show that a repository uses it. So does an allow rule for one of its `programs`.
#   caches    The variables that move what it writes under the home folder.
#   hosts     Hosts that it downloads from, and that neither take uploads nor pass a request on to another server.
#   asks      Hosts that it downloads from, but that do one of those. They are named, and never opened.
#   note      What still stops working, and how to proceed.

npm:
  files: [package.json]
  programs: [npm, npx]
  caches: [npm_config_cache, npm_config_devdir]
  asks: [registry.npmjs.org]
pnpm:
  files: [pnpm-lock.yaml, pnpm-workspace.yaml]
  programs: [pnpm]
  asks: [registry.npmjs.org]
  note: >-
    pnpm runs scripts, but cannot write to its store, to which node_modules is tied.
    Install new packages yourself.
yarn:
  files: [yarn.lock, .yarnrc.yml]
  programs: [yarn]
  asks: [registry.yarnpkg.com]
  note: >-
    Yarn 1 does not start if you have a ~/.npmrc, which is now hidden. Let the agent use HOME=$TMPDIR yarn, or npm run.
    Later versions cannot write to their global cache, so run yarn install and yarn add yourself.
bun:
  files: [bun.lock, bun.lockb, bunfig.toml]
  programs: [bun, bunx]
  caches: [BUN_INSTALL_CACHE_DIR]
  asks: [registry.npmjs.org]
deno:
  files: [deno.json, deno.jsonc, deno.lock]
  programs: [deno]
  caches: [DENO_DIR]
  asks: [jsr.io]
uv:
  files: [uv.lock, uv.toml, pyproject.toml]
  programs: [uv, uvx]
  caches: [UV_CACHE_DIR, UV_TOOL_DIR]
  hosts: &python [pypi.org, files.pythonhosted.org]
  note: uv cannot install another Python. Run uv python install yourself.
pip:
  files: [requirements*.txt, pyproject.toml, setup.py, Pipfile]
  programs: [pip, pip3]
  caches: [PIP_CACHE_DIR]
  hosts: *python
  note: pip installs only into a virtual environment inside the project. Make one with python -m venv .venv.
poetry:
  files: [poetry.lock]
  programs: [poetry]
  hosts: *python
  note: Poetry uses the environment that you made, but cannot change it. Run poetry install and poetry add yourself.
cargo:
  files: [Cargo.toml]
  programs: [cargo]
  caches: [CARGO_HOME]
  hosts: [index.crates.io, static.crates.io]
  note: >-
    cargo downloads its crates again, and rustup cannot install a toolchain.
    To build from the crates that you have fetched, use CARGO_HOME=~/.cargo cargo test --offline.
go:
  files: [go.mod]
  programs: [go]
  caches: [GOCACHE]
  note: go builds from the modules that you have fetched, but cannot fetch more. Run go get and go mod download yourself.
maven:
  files: [pom.xml]
  programs: [mvn, ./mvnw]
  note: Maven cannot write to ~/.m2. Run mvn dependency:go-offline yourself, and let the agent use mvn --offline.
gradle:
  files: [build.gradle, build.gradle.kts, settings.gradle, settings.gradle.kts]
  programs: [gradle, ./gradlew]
  note: Gradle must write to ~/.gradle, so it does not start. Run it yourself, or use the fix without the sandbox.
bundler:
  files: [Gemfile]
  programs: [bundle]
  note: Bundler uses the gems that you have installed, but cannot add any. Run bundle install yourself.
composer:
  files: [composer.json]
  programs: [composer]
  caches: [COMPOSER_CACHE_DIR]
dotnet:
  files: ["*.csproj", "*.fsproj", "*.sln"]
  programs: [dotnet]
  note: dotnet cannot write to ~/.nuget. Run dotnet restore yourself, and let the agent pass --no-restore.
pre-commit:
  files: [.pre-commit-config.yaml]
  programs: [pre-commit]
  note: >-
    pre-commit cannot write to its cache, so a commit fails if a hook is not installed or a change is not staged.
    Run pre-commit install-hooks yourself, and let the agent stage all that it changed.
docker:
  files: [compose.yaml, compose.yml, docker-compose.yaml, docker-compose.yml]
  note: Docker cannot be reached from the sandbox. Run it, and the tests that need its services, yourself.
