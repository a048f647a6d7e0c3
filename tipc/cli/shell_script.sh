# Each job below defines tipc_command, and may define tipc_skip_if or tipc_ready. These functions run them.
declare -A tipc_failed tipc_services tipc_may_fail tipc_folders
tipc_status=0

# tipc_folder PATH...: makes job folders. What an earlier run of the script left there is renamed.
tipc_folder() {
  local path
  for path; do
    [[ ${tipc_folders[$path]} ]] && continue
    tipc_folders[$path]=1
    [[ ! -e $path ]] || mv -T -- "$path" "$(mktemp -d -- "$path.old-XXXXXX")" || exit
    mkdir -p -- "$path" || exit
  done
}

# tipc_port NUMBER: exits if the port has been taken since this script was written.
tipc_port() {
  if grep -qs ":$(printf %04X "$1") 0*:0000 0A " /proc/net/tcp /proc/net/tcp6; then
    echo "tipc: port $1 is in use; write this script again" >&2
    exit 1
  fi
}

# tipc_fail ID STATUS REASON: reports that a job failed, and sets the script's exit status.
tipc_fail() {
  echo "tipc: $1: $3" >&2
  tipc_failed[$1]=1
  [[ ${tipc_may_fail[$1]} ]] || ((tipc_status)) || tipc_status=$2
}

# tipc_may_start ID FLAGS NEEDED_ID...: tells whether the job may start. After a failure, only `always` jobs may.
tipc_may_start() {
  local needed
  [[ $2 != *allow_failure* ]] || tipc_may_fail[$1]=1
  if ((tipc_status)) && [[ $2 != *always* ]]; then
    tipc_failed[$1]=1
    return 1
  fi
  for needed in "${@:3}"; do
    if [[ ${tipc_failed[$needed]} ]]; then
      echo "tipc: $1: blocked by $needed" >&2
      tipc_failed[$1]=1
      return 1
    fi
  done
}

# tipc_run ID FLAGS NEEDED_ID...: runs a job.
# Statuses are read from $?, since bash switches off `set -e` within any command that is tested.
tipc_run() {
  tipc_may_start "$@" || return 0
  if [[ $2 == *skip_if* ]]; then
    (set -e; tipc_skip_if) </dev/null
    (($?)) || { echo "tipc: $1: skipped" >&2; return; }
  fi
  if [[ $2 == *known_error* ]]; then
    tipc_run_with_known_error "$1"
  else
    (set -e; tipc_command) </dev/null
  fi
  set -- "$1" $?
  (($2 == 0)) || tipc_fail "$1" "$2" "exit status $2"
}

# tipc_run_with_known_error ID: runs a job, and allows a failure whose status or last line matches tipc_error.
tipc_run_with_known_error() {
  local log status line=
  log=$(mktemp) || exit
  (set -e; tipc_command) </dev/null 2>&1 | tee -- "$log"
  status=${PIPESTATUS[0]}
  # A signal other than SIGABRT can cut the output off anywhere, so the last line is then not the error.
  if ((status <= 128 || status == 134 || status > 192)); then
    line=$(tail -c 16384 -- "$log" | tr '\r' '\n' | sed 's/\x1b\[[0-9;]*m//g' | grep -a '[^[:space:]]' | tail -n 1)
  fi
  rm -f -- "$log"
  if grep -qaP -- "$tipc_error" <<<"exit status $status"$'\n'"$line"; then
    tipc_may_fail[$1]=1
  fi
  return "$status"
}

# tipc_start SECONDS ID FLAGS NEEDED_ID...: starts a service, and waits until it is ready.
tipc_start() {
  tipc_may_start "${@:2}" || return 0
  set -m  # The service and its readiness check each get their own process group.
  (trap exit TERM; set -e; tipc_command) </dev/null &
  tipc_services[$2]=$!
  (while :; do (set -e; tipc_ready); (($?)) || exit 0; sleep 0.1; done) </dev/null &>/dev/null &
  tipc_services[ready]=$!
  set +m
  local deadline=$((SECONDS + $1)) problem=
  while [[ ! $problem ]] && kill -0 "${tipc_services[ready]}" 2>/dev/null; do
    sleep 0.05
    ((SECONDS <= deadline)) || problem="not ready after $1 s"
    kill -0 "${tipc_services[$2]}" 2>/dev/null || problem="it ended before it was ready"
  done
  tipc_end ready
  [[ ! $problem ]] || { tipc_end "$2"; tipc_fail "$2" 1 "$problem"; }
}

# tipc_stop ID: stops a service, which fails if it has already ended.
tipc_stop() {
  [[ ${tipc_services[$1]} ]] || return 0
  if kill -0 "${tipc_services[$1]}" 2>/dev/null; then
    echo "tipc: $1: stopping it" >&2
  else
    tipc_fail "$1" 1 "it ended before its clients had"
  fi
  tipc_end "$1"
}

# tipc_end ID...: ends their process groups, by force after ten seconds.
tipc_end() {
  local id group deadline=$((SECONDS + 10))
  for id; do
    group=${tipc_services[$id]}
    [[ $group ]] && kill -TERM -- "-$group" && while kill -0 "$group" && ((SECONDS < deadline)); do sleep 0.05; done
    [[ $group ]] && { kill -KILL -- "-$group"; wait "$group"; }
    tipc_services[$id]=
  done 2>/dev/null
}
trap 'tipc_end "${!tipc_services[@]}"' EXIT
