#!/usr/bin/env bash
# One night's run. See docs/nightly.md.
#
# Usage: nightly.sh FOLDER [OPTIONS OF gpujit run, such as --refs LOGS or --known-failures FILE]
set -euo pipefail
runs=$1
shift
night=${NIGHT:-$(date +%Y%m%d)}
tonight=$runs/$night
mkdir -p "$tonight"

baseline=() coverage=()
if [ -e "$runs/last" ]; then
  baseline=(--baseline "$runs/last/corpus")
  coverage=(--coverage "$runs/last/corpus")
fi

# Run again after a kill, the script goes on where it stopped.
check() {
  local name=$1 status=0
  shift
  gpujit run --out "$tonight/$name" --resume --gpu all --time-budget "${BUDGET:-4h}" "$@" || status=$?
  [ $status -le 1 ] || exit $status
  [ $status -eq 0 ] || { failed=1; gpujit triage "$tonight/$name" || true; }
}
failed=0

# The same corpus every night, so only what is new since last night fails.
check corpus "${baseline[@]}" "$@" --batch="${CORPUS:-nightly}"

# Other problems every night, drawn towards what the corpus does not reach.
[ -e "$tonight/new.batch" ] ||
  gpujit generate --seed "$night" --count "${COUNT:-2000}" "${coverage[@]}" --out "$tonight/new.batch"
check new "$@" --batch="$tonight/new.batch"

ln -sfn "$night" "$runs/last"
exit $failed
