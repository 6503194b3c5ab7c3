#!/usr/bin/env bash
# One night's run. See docs/nightly.md.
#
# Usage: nightly.sh FOLDER [OPTIONS OF gpujit run, such as --onednn 3.13 or --refs LOGS]
#
# On several machines that share FOLDER, run it with SHARD=1/4 to SHARD=4/4, then once with SHARD=merge.
set -euo pipefail
runs=$1
shift
night=${NIGHT:-$(date +%Y%m%d)}
shard=${SHARD:-}
tonight=$runs/$night
mkdir -p "$tonight"

# The night before is fixed once, so that running tonight again cannot make it its own baseline.
previous=$tonight/previous
last=$(readlink "$runs/last" || true)
if [ -n "$last" ] && [ "$last" != "$night" ]; then ln -sfn "../$last" "$previous"; fi

accepted=(--accept-findings)
if [ -n "${KNOWN:-}" ]; then accepted+=(--known-failures "$KNOWN"); fi
baseline=() coverage=()
if [ -e "$previous/corpus" ]; then
  baseline=(--baseline "$previous/corpus")
  coverage=(--coverage "$previous/corpus")
fi

# check NAME BASELINE_OPTIONS... -- OPTIONS...  Run again after a kill, it goes on where it stopped.
failed=0
check() {
  local name=$1 review=("${accepted[@]}") status=0
  shift
  while [ "$1" != -- ]; do review+=("$1") && shift; done
  shift
  local out=$tonight/$name run=(gpujit run --resume --gpu all "${review[@]}" "$@")
  case $shard in
    "") "${run[@]}" --out "$out" || status=$? ;;
    merge) gpujit report "${review[@]}" --out "$out" "$out"-shard-* || status=$? ;;
    *) "${run[@]}" --out "$out-shard-${shard%/*}" --shard "$shard" || status=$? ;;
  esac
  [ $status -le 1 ] || exit $status
  [ $status -eq 0 ] || failed=1
  if [ $status -ne 0 ] && [ -e "$out" ]; then gpujit triage "$out" || true; fi
}
budget=(--time-budget "${BUDGET:-4h}")

# The same corpus every night, so only what is worse than before fails.
check corpus "${baseline[@]}" -- "${budget[@]}" "$@" --batch="${CORPUS:-nightly}"

# Other problems every night, drawn towards what the corpus does not reach.
if [ ! -e "$tonight/new.batch" ]; then
  gpujit generate --seed "$night" --count "${COUNT:-2000}" "${coverage[@]}" --out "$tonight/new.batch.$$"
  mv "$tonight/new.batch.$$" "$tonight/new.batch"
fi
check new -- "${budget[@]}" "$@" --batch="$tonight/new.batch"

# New problems that failed come back every night, until they pass or are known failures.
unfixed=()
for list in "$previous"/{new,unfixed}/reproducers.txt; do
  if [ -s "$list" ]; then unfixed+=(--batch="$list"); fi
done
if [ ${#unfixed[@]} -gt 0 ] && [[ $shard =~ ^(merge)?$ ]]; then
  shard="" check unfixed -- "$@" "${unfixed[@]}"
fi

if [[ $shard =~ ^(merge)?$ ]]; then ln -sfn "$night" "$runs/last"; fi
exit $failed
