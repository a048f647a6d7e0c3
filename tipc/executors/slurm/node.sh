# Runs one job on a Slurm node, after process_tree.sh. Arguments: the token, the grace in hundredths of a second,
# how many ports to offer, and the paths that the node must see.
#
# Standard output is the job's. Standard input brings the folder and the command, each ended by NUL. Later it brings
# orders: `pause`, `resume`, `stacks NAMES`, `stop` or `kill`. The end of the input also means `stop`. This script
# answers tipc on standard error, with lines that begin with the token:
#
#   offer FACTS               what this node has for the job
#   unstarted REASON|FOLDER   the job's folder cannot be entered; nothing more follows
#   paused                    the answer to `pause`
#   process FACTS, stack LINE the answer to `stacks`, whose NAMES are the variables that hold a rank
#   exited                    the command has ended by itself
#   ended STATUS TIME         all that it started is gone too; the command took TIME hundredths of a second
#
# Until the job has started, names begin with tipc_, so that none of its environment is overwritten.

tell() {
  echo "$tipc_token $*" >&3
}

offer() {
  local wanted=$1 ports=() missing=() port used index host drivers= cards
  read -r host </proc/sys/kernel/hostname
  ((wanted)) && used=$(</proc/net/tcp)$(</proc/net/tcp6)
  while ((${#ports[@]} < wanted)); do
    # These ports lie below the range that Linux uses for outgoing connections.
    printf -v port %04X $((20000 + RANDOM % 12768))
    [[ $used == *":$port "* ]] || ports+=($((0x$port)))
  done
  for ((index = 2; index <= $#; index++)); do
    [[ -e ${!index} ]] || missing+=($((index - 2)))
  done
  [[ -e /dev/kfd ]] && drivers=amd
  [[ -e /dev/nvidiactl ]] && drivers=nvidia
  cards="$CUDA_VISIBLE_DEVICES|$ROCR_VISIBLE_DEVICES|$ZE_AFFINITY_MASK|$SLURM_STEP_GPUS|$drivers"
  tell "offer $SLURMD_NODENAME|$host|$cards|${ports[*]}|${missing[*]}"
}

receive() {
  local LC_ALL=C TMOUT=0 IFS=
  read -rd '' tipc_folder && read -rd '' tipc_command
}

# Fails with 1 at the end of the input, and with 2 if no order has come. A `read` that times out can lose what it was
# reading, so only the space that begins each order is read with a time-out.
read_order() {
  local TMOUT=0
  order=
  read -rt 0.2 -n 1 _ || read -t 0 || return 2
  read -r order
}

# Signals the job's Python processes to write their stacks, as processes/dumps.py does, and waits up to 3 s for them.
dump_stacks() {
  local LC_ALL=C pid link text line round name files=() facts=() texts=() before=
  for pid in "${!members[@]}"; do
    link=$(find "/proc/$pid/fd" -lname '/memfd:tipc-stacks*' -o -lname '/tmp/tipc-stacks-*')
    [[ $(<"/proc/$pid/status") =~ SigCgt:.([0-9a-f]) ]] && ((0x${BASH_REMATCH[1]} & 1)) || link= # This is signal 61.
    [[ $link || $(readlink "/proc/$pid/exe") =~ /python[^/]*$ ]] || continue
    text=
    while IFS= read -rd '' line; do text+=" $line "; done <"/proc/$pid/environ"
    line=
    for name; do [[ -z $line && $text =~ \ $name=([0-9]{1,9})\  ]] && line=${BASH_REMATCH[1]}; done
    [[ $(<"/proc/$pid/status") =~ PPid:.([0-9]+) ]] || continue
    facts[pid]="$pid|${BASH_REMATCH[1]}|$line|"
    # The file is opened first, since the signal may wake a process that then exits.
    if [[ $link ]] && exec {line}<"${link##*$'\n'}"; then
      files[pid]=$line
    else
      facts[pid]+="it was started without tipc's PYTHONPATH, and a Slurm node has no other way to get one"
    fi
  done
  kill -61 "${!files[@]}"
  for ((round = 0; round < 15 && ${#files[@]}; round++)); do
    read -rt 0.2 <> <(:)
    for pid in "${!files[@]}"; do
      IFS= read -rd '' -u "${files[pid]}" text
      [[ $text ]] && texts[pid]+=$text
    done
    [[ ${#texts[@]} == "${#files[@]}" && ${texts[*]} == "$before" ]] && break
    before=${texts[*]}
  done
  for pid in "${!facts[@]}"; do
    tell "process ${facts[pid]}"
    while IFS= read -r line; do tell "stack ${line::900}"; done <<<"${texts[pid]-}"
  done
}

# Reads tipc's orders, and signals the main shell to stop the job. The signal is repeated, since one that comes just
# before `wait` does not interrupt it. This runs as an orphan, so that it can clean up after Slurm kills the main shell.
watch() {
  local order signal=0
  while kill -"$signal" $$; do
    read_order
    case $?:$order in
      0:kill) signal=RTMAX ;;
      0:pause) pause_processes "$tipc_token" "$leader"; tell paused ;;
      0:resume) find_processes "$tipc_token" "$leader" && kill -CONT "${!members[@]}" ;;
      0:stacks*) find_processes "$tipc_token" "$leader" && dump_stacks ${order#stacks} ;;
      0:stop) [[ $signal == RTMAX ]] || signal=RTMIN ;;
      1:*) [[ $signal == RTMAX ]] || signal=RTMIN; sleep_briefly ;;
    esac
  done
  kill_processes "$tipc_token" "$leader"
}

read_clock() {
  read -r now _ </proc/uptime
  now=$((10#${now/./}))
}

# Ends the processes that outlive the command. They get SIGTERM after half a second, and SIGKILL after the grace.
end_processes() {
  local now terminate_at kill_at=
  read_clock
  terminate_at=$((now + 50))
  while find_processes "$tipc_token" "$leader"; do
    read_clock
    if [[ $tipc_order ]] || ((now >= terminate_at)); then
      terminate_processes
      : "${kill_at:=$((now + tipc_grace))}"
      [[ $tipc_order == kill ]] || ((now >= kill_at)) && kill_processes "$tipc_token" "$leader"
    fi
    sleep_briefly
  done
}

tipc_token=$1 tipc_grace=$2 tipc_order= tipc_ended_by_slurm=
exec 3>&2 2>/dev/null
offer "${@:3}"
receive || exit 0
if ! cd -- "$tipc_folder"; then
  [[ -e $tipc_folder ]] && reason="Cannot enter it" || reason="No such file or directory"
  tell "unstarted $reason|$tipc_folder"
  exit 1
fi

trap ': ${tipc_order:=stop}' RTMIN
trap 'tipc_order=kill' RTMAX
trap ': ${tipc_order:=stop}; tipc_ended_by_slurm=1' TERM
trap : HUP INT QUIT USR1 USR2 PIPE # These are meant for the job, as from `scancel --signal`.
set -m                             # The job gets its own process group, and does not ignore SIGINT.
(
  # This shell stays as the leader of the group, since a command that led it could not call `setsid`.
  trap : HUP INT QUIT TERM USR1 USR2
  mark_processes "$tipc_token"
  exec 4>&2 2>/dev/null # Otherwise bash would print its own message when a signal ends the command.
  eval "$tipc_command 2>&4 4>&-"
  exit
) </dev/null 2>&1 3>&- &
set +m
leader=$!
read_clock
began=$now
unset members terminated
watcher=$(watch <&0 >/dev/null & echo $!)

while [[ -z $tipc_order ]] && kill -0 "$leader"; do wait "$leader"; done
read_clock
took=$((now - began))
kill -0 "$leader" || tell exited
end_processes
kill -KILL "$watcher"
trap '' RTMIN RTMAX
wait "$leader"
status=$?
[[ $tipc_ended_by_slurm ]] || tell "ended $status $took"
exit "$status"
