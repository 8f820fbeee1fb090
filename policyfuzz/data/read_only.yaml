# The commands that Claude Code takes to be read-only, and runs with no rule. These are observations of the client:
# each option was tried, and one that is not listed made it ask. `sed` and `jq` are in settings/programs.py.

exactly: [pwd, whoami, node -v, node --version, python --version, python3 --version, claude -h, claude --help, ip addr]

with_any_arguments: >-
  ls cat head tail wc stat diff cmp comm cut paste column tr tac rev nl fold fmt expand unexpand strings hexdump od du
  df free uptime nproc id groups uname locale cal basename dirname realpath readlink type seq expr sleep true
  false echo cd find numfmt pr tsort [ [[

# Only these may have a wildcard outside quotes.
with_wildcards: >-
  ls cat head tail wc stat diff cmp comm cut paste column tr tac rev nl fold fmt expand unexpand strings hexdump od du
  df echo cd grep egrep fgrep md5sum sha1sum sha256sum realpath readlink basename dirname

# The arguments, joined by spaces, must match this pattern.
with_arguments_like:
  arch: ""
  docker ps: '.*'
  docker images: '.*'
  help: '\w*'
  history: '\d*'
  ifconfig: '\w*'
  which: '(-[as] )?(?!-)(?!.* -).*'
  tput: '\w+'
  printf: '(?!-v)(?!.*%[\d.-]*[dif]).*'
  test: '(?!.* -[ao] ).*'
  uniq: '(-[fsw] \d+ ?|-\S+ ?)*'

options:
  base64:
    switches: "-d --decode --help --ignore-garbage --version"
    with_values: "-i -w --wrap"
  date:
    switches: "-I -R -u --rfc-email --universal --utc"
    with_values: "-d -r --date --iso-8601 --reference --rfc-3339"
  docker inspect:
    switches: "-s --size"
    with_values: "-f --format --type"
  docker logs:
    switches: "-f -t --details --follow --timestamps"
    with_values: "-n --since --tail --until"
  fd:
    switches: >-
      -0 -a -F -g -H -I -i -L -p -q -s --absolute-path --case-sensitive --fixed-strings --follow --full-path --glob
      --help --hidden --ignore-case --no-ignore --no-ignore-vcs --print0 --prune --regex --strip-cwd-prefix --version
    with_values: >-
      -c -d -E -e -j -o -S -t --base-directory --changed-before --changed-within --color --exact-depth --exclude
      --extension --max-depth --max-results --min-depth --owner --search-path --size --type
  file:
    switches: "-0 -b -h -i -k -L -n -r -s --brief --help --mime --mime-encoding --mime-type --version"
    with_values: "-F"
  git blame:
    switches: >-
      -C -e -f -l -M -n -p -s -t -w --incremental --line-porcelain --porcelain --root --score-debug --show-email
      --show-name --show-number --show-stats
    with_values: "-L --abbrev --date --ignore-rev --ignore-revs-file"
  git branch:
    switches: >-
      -a -i -l -r -v --all --color --column --ignore-case --list --merged --no-color --no-merged --remotes
      --show-current --verbose
    with_values: "--abbrev --contains --no-contains --points-at --sort"
  git cat-file:
    switches: "-e -p -s -t --batch-check"
  git config --get:
    switches: "-z --bool --global --int --local --null --path --show-origin --show-scope --system --worktree"
    with_values: "--default --type"
  git describe:
    switches: "--always --broken --contains --dirty --exact-match --long --tags"
    with_values: "--abbrev --candidates --exclude --match"
  git diff:
    switches: >-
      -B -C -D -l -M -p -R -s -u --binary --break-rewrites --cached --check --color --color-words --dirstat --exit-code
      --find-copies --find-copies-harder --find-renames --full-index --function-context --histogram --ignore-all-space
      --ignore-blank-lines --ignore-space-at-eol --ignore-space-change --irreversible-delete --minimal --name-only
      --name-status --no-color --no-ext-diff --no-index --no-renames --numstat --patch-with-stat --patience
      --pickaxe-all --pickaxe-regex --quiet --shortstat --staged --stat --summary --word-diff
    with_values: >-
      -G -O -S --abbrev --diff-algorithm --diff-filter --inter-hunk-context --relative --word-diff-regex
  git for-each-ref:
    with_values: "--contains --count --format --merged --no-contains --no-merged --points-at --sort"
  git grep:
    switches: >-
      -c -E -F -G -H -h -i -L -l -n -o -P -q -v -w --and --basic-regexp --break --cached --color --count
      --extended-regexp --files-with-matches --files-without-match --fixed-strings --full-name --heading --ignore-case
      --invert-match --line-number --no-index --not --only-matching --or --perl-regexp --quiet --recurse-submodules
      --untracked --word-regexp
    with_values: "-A -B -C -e --after-context --before-context --context --max-depth --threads"
  git log:
    switches: >-
      -p -s --abbrev-commit --all --ancestry-path --author-date-order --boundary --branches --cherry-mark --cherry-pick
      --color --date-order --decorate --dense --first-parent --follow --full-history --graph --left-right --merges
      --name-only --name-status --no-color --no-decorate --no-ext-diff --no-max-parents --no-merges --no-min-parents
      --no-patch --no-walk --numstat --oneline --patch --pickaxe-all --pickaxe-regex --relative-date --remotes --reverse
      --shortstat --simplify-merges --source --sparse --stat --tags --topo-order --walk-reflogs
    with_values: >-
      -G -n -S --after --author --before --committer --date --diff-filter --format --grep --max-age --max-count
      --min-age --pretty --since --skip --until
  git ls-files:
    switches: >-
      -c -d -f -i -k -m -o -s -t -u -v -z --cached --debug --deleted --directory --eol --error-unmatch
      --exclude-standard --full-name --ignored --killed --modified --others --recurse-submodules --stage --unmerged
    with_values: "-X -x --abbrev --exclude --exclude-from --exclude-per-directory"
  git ls-remote:
    switches: "-h -q -t --exit-code --get-url --heads --quiet --refs --symref --tags"
    with_values: "--sort"
  git merge-base:
    switches: "--all --fork-point --independent --is-ancestor --octopus"
  git reflog:
    switches: "--all --branches --decorate --graph --oneline --remotes --tags"
    with_values: "-n --after --author --before --committer --date --grep --max-count --since --until"
  git remote:
    switches: "-v --verbose"
  git remote show:
    switches: "-n"
  git rev-list:
    switches: >-
      --abbrev-commit --all --ancestry-path --branches --count --dense --first-parent --full-history --graph --merges
      --no-max-parents --no-merges --no-min-parents --oneline --remotes --reverse --source --sparse --tags
      --walk-reflogs
    with_values: >-
      --format --pretty
      -n --abbrev --after --author --before --committer --grep --max-age --max-count --max-parents --min-age
      --min-parents --since --skip --until
  git rev-parse:
    switches: >-
      --abbrev-ref --absolute-git-dir --git-common-dir --git-dir --is-bare-repository --is-inside-git-dir
      --is-inside-work-tree --is-shallow-repository --show-cdup --show-prefix --show-toplevel --symbolic
      --symbolic-full-name --verify
    with_values: "--short"
  git shortlog:
    switches: "-c -e -n -s --all --committer --email --no-merges --numbered --summary"
    with_values: "--group --since"
  git show:
    switches: >-
      -m -p -s --abbrev-commit --color --color-words --decorate --first-parent --graph --name-only --name-status
      --no-color --no-decorate --no-ext-diff --no-patch --numstat --oneline --patch --quiet --raw --relative-date
      --shortstat --stat --word-diff
    with_values: "--date --diff-filter --format --pretty --word-diff-regex"
  git stash list:
    switches: "--all --decorate --graph --oneline"
    with_values: "-n --date --max-count"
  git stash show:
    switches: "-p --color --name-only --name-status --no-color --numstat --patch --shortstat --stat --word-diff"
    with_values: "--diff-filter"
  git status:
    switches: >-
      -b -s -v --ahead-behind --branch --column --ignored --long --no-renames --porcelain --short --verbose
    with_values: "-M -u --find-renames --ignore-submodules --untracked-files"
  git tag:
    switches: "-i -l --column --ignore-case --list --no-column"
    with_values: "-n --contains --format --merged --no-contains --no-merged --points-at --sort"
  git worktree list:
    switches: "-v --porcelain"
  grep:
    switches: >-
      -a -b -c -E -F -G -H -h -I -i -L -l -n -o -P -q -R -r -s -T -U -V -v -w -x -Z -z --basic-regexp --binary
      --byte-offset --count --dereference-recursive --extended-regexp --files-with-matches --files-without-match
      --fixed-strings --help --ignore-case --initial-tab --invert-match --line-buffered --line-number --line-regexp
      --no-filename --no-group-separator --no-ignore-case --no-messages --null --null-data --only-matching --perl-regexp
      --quiet --recursive --silent --text --version --with-filename --word-regexp
    with_values: >-
      -A -B -C -D -d -e -f -m --after-context --before-context --binary-files --color --colour --context --devices
      --directories --exclude --exclude-dir --exclude-from --file --group-separator --include --label --max-count
      --regexp
  hostname:
    switches: "-A -a -d -f -I -i -s"
  lsof:
    switches: "-a -C -F -g -h -i -l -n -P -R -s -T -t -U -v"
    with_values: "-c -d -p -u"
  man:
    switches: "-a -f -k -w"
  md5sum:
    switches: >-
      -b -c -t -w -z --binary --check --help --ignore-missing --quiet --status --strict --tag --text --version --warn
      --zero
  pgrep:
    switches: "-a -c -f -i -l -n -o -v -x --full --list-full --list-name"
    with_values: "-d -G -g -P -t -U -u"
  ps:
    switches: "-A -a -c -d -e -F -f -H -j -L -l -N -T -w -y --forest --no-headers"
    with_values: "-C -G -g -p -q -s -t -U -u --pid --sort --width"
  rg:
    switches: >-
      -a -c -F -H -h -i -L -l -n -o -q -S -u -v -w --column --count --debug --files-with-matches --files-without-match
      --fixed-strings --follow --heading --help --hidden --ignore-case --invert-match --json --line-number --no-heading
      --no-ignore --only-matching --quiet --smart-case --stats --text --type-list --version --word-regexp
    with_values: >-
      -A -B -C -d -e -f -g -m -T -t --after-context --before-context --color --context --glob --max-count --max-depth
      --regexp --type --type-not
  sha1sum:
    switches: >-
      -b -c -t -w -z --binary --check --help --ignore-missing --quiet --status --strict --tag --text --version --warn
      --zero
  sha256sum:
    switches: >-
      -b -c -t -w -z --binary --check --help --ignore-missing --quiet --status --strict --tag --text --version --warn
      --zero
  sort:
    switches: >-
      -b -C -c -d -f -g -h -i -M -m -n -R -r -s -u -V -z --check --dictionary-order --general-numeric-sort --help
      --human-numeric-sort --ignore-case --ignore-leading-blanks --ignore-nonprinting --merge --month-sort
      --numeric-sort --random-sort --reverse --stable --unique --version --version-sort --zero-terminated
    with_values: "-k -S -t --batch-size --buffer-size --field-separator --key --parallel --sort"
  ss:
    switches: "-a -e -H -i -l -m -n -o -p -s -t -u -x"
  tree:
    switches: >-
      -A -a -C -c -D -d -F -f -g -h -i -J -l -N -n -p -Q -q -r -S -s -t -U -u -v -X -x --device --dirsfirst --du
      --filesfirst --fromfile --gitignore --help --ignore-case --info --inodes --matchdirs --nolinks --noreport --prune
      --si --version
    with_values: "-H -I -L -P -T --charset --filelimit --sort --timefmt"
  xargs:
    switches: "-0 -r -t -x"
    with_values: "-d -E -L -n -P -s"
