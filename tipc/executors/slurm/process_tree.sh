# Finds and ends every process that descends from one job, with bash alone, since a node may have no Python.
# A process belongs to the job if it is in the job's process group, or is marked with the job's token. So do its
# descendants. The token is inherited in two ways: in a variable, and in a huge `ulimit` value, which survives `env -i`.
# Each function takes the job's token and its process group.

# Stores the token in the limit on real-time work. Bash before 5.1 lacks that limit, so it uses the one on file locks,
# which Linux does not enforce. If the kernel refuses both, the job has only the variable.
mark_processes() {
  local mark=$(((1 << 61) + 0x$1))
  ulimit -S -R $mark || ulimit -S -x $mark || :
} 2>/dev/null

# Sets `members`, a sparse array from process id to start time. Fails if there are none.
find_processes() {
  local LC_ALL=C token=$1 group=${2-} born entry pid text grown=1 found=() parents=() starts=()
  read -rd '' text </proc/$$/stat
  set -- ${text##*) }
  born=${20}
  for entry in /proc/[0-9]*; do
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

carries_mark() {
  local text
  read -rd '' text <"$2/limits"
  [[ $text == *" $(((1 << 61) + 0x$1)) "* ]] && return
  while read -rd '' text; do
    [[ $text == "TIPC_JOB_TOKEN=$1" ]] && return
  done <"$2/environ"
  return 1
}

# Sends SIGTERM to each of the job's processes that has not had it yet.
terminate_processes() {
  local pid
  for pid in "${!members[@]}"; do
    [[ ${terminated[pid]-} ]] || { kill -TERM "$pid" && kill -CONT "$pid"; }
    terminated[pid]=1
  done
}

# Stops the job's processes, and searches again until none is new. One may start a child just before it is stopped.
pause_processes() {
  local stopped= round
  for round in {1..20}; do
    find_processes "$@" && [[ ${!members[*]} != "$stopped" ]] || return
    stopped=${!members[*]}
    kill -STOP $stopped
  done
}

kill_processes() {
  while find_processes "$@"; do
    kill -KILL "${!members[@]}"
    sleep_briefly
  done
}

# Sleeps for 50 ms, without starting a program.
sleep_briefly() {
  read -rt 0.05 <> <(:)
}
