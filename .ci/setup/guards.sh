# shellcheck shell=bash
# The test runners that tests/evaluation/checks/test_guard_runners.py drives. readers.sh installs Jest, Go and Cargo.
need cc gcc
need make
need cmake
need rspec ruby-rspec
need npm
need javac default-jdk-headless
need mvn maven
# Maven and Gradle run offline, with Debian's plugins and JUnit.
for package in junit4 libsurefire-java libmaven-compiler-plugin-java libmaven-resources-plugin-java; do
  dpkg -s "$package" >/dev/null 2>&1 || need "$package"
done
runners="${TMPDIR:-/tmp}/keeploop-guard-runners"
[ -x "$runners/conda/bin/gradle" ] || micromamba create -qy -p "$runners/conda" -c conda-forge gradle cargo-nextest
npm install --silent --no-audit --no-fund --prefix "$runners/js" pnpm yarn bun
python3 -m venv "$runners/venv"
"$runners/venv/bin/pip" install --quiet tox
export KEEPLOOP_TEST_RUNNER_PATH="$runners/conda/bin:$runners/js/node_modules/.bin:$runners/venv/bin"
