# Finds and ends every process that descends from one job, by the rules of family.py, with bash alone.
# Each function takes the job's token, and where it is known its process group.

mark_family() {
  ulimit -S -R $(((1 << 61) + 0x$1)) 2>/dev/null # from bash 5.1 on
}

# Sets `members`, a sparse array from process id to start time. Fails if there are none.
find_family() {
  local LC_ALL=C token=$1 group=${2-} born entry pid text grown=1 suspects=() found=() parents=() starts=()
  list_suspects "$group"
  read -rd '' text </proc/$$/stat
  set -- ${text##*) }
  born=${20}
  for entry in "${suspects[@]}"; do
    text= pid=${entry#/proc/}
    read -rd '' text <"$entry/stat"
    set -- ${text##*) }
    ((${20:-0} >= born)) && kill -0 "$pid" || continue
    # A zombie's other threads may still be letting go of a card.
    [[ $1 != Z || ${18} != 1 ]] || continue
    parents[pid]=$2 starts[pid]=${20}
    if [[ $3 == "$group" || ${members[pid]-} == "${20}" ]] || carries_mark "$token" "$entry"; then
      found[pid]=1
    fi
  done
  while ((grown)); do
    grown=0
    for pid in "${!parents[@]}"; do
      ((found[parents[pid]] && !found[pid])) && found[pid]=1 grown=1
    done
  done
  members=()
  for pid in "${!found[@]}"; do members[pid]=${starts[pid]}; done
  ((${#members[@]}))
}

# For a job too young for ids to have wrapped around, the live ones given out since; it spares a full scan.
list_suspects() {
  local latest=0 pid
  [[ $1 ]] && ((SECONDS < 2)) && read -r latest </proc/sys/kernel/ns_last_pid
  if [[ $1 ]] && ((latest >= $1 && latest < $1 + 500)); then
    for ((pid = $1; pid <= latest; pid++)); do
      [[ -e /proc/$pid ]] && suspects+=("/proc/$pid")
    done
  else
    suspects=(/proc/[0-9]*)
  fi
}

carries_mark() {
  local text
  read -rd '' text <"$2/limits"
  [[ $text == *" $(((1 << 61) + 0x$1)) "* ]] && return
  while read -rd '' text; do
    [[ $text == "TIPC_JOB_TOKEN=$1" ]] && return
  done <"$2/environ"
  return 1
}

# One SIGTERM for each member.
ask_family() {
  local pid
  for pid in "${!members[@]}"; do
    [[ ${asked[pid]-} ]] || { kill -TERM "$pid" && kill -CONT "$pid"; }
    asked[pid]=1
  done
}

kill_family() {
  while find_family "$@"; do
    kill -KILL "${!members[@]}"
    pause
  done
}

pause() {
  read -rt 0.05 <> <(:)
}
