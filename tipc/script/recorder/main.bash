# Read through BASH_ENV by every bash in the sandbox. It notes what the script does, one file for each event, and
# keeps programs from starting. It shares the script's shell, so its names begin with __tipc_, it calls builtins as
# such, and it uses no =~, which would replace the script's BASH_REMATCH.

__tipc_home=${BASH_SOURCE%/recorder/*}
declare -A __tipc_kinds __tipc_builtins __tipc_marks __tipc_assigned __tipc_asked
source "$__tipc_home/settings.bash"
declare -a __tipc_loops=() __tipc_turns=() __tipc_values=() __tipc_depths=()
__tipc_count=0 __tipc_background= __tipc_pending= __tipc_announced= __tipc_stdin= __tipc_muted= __tipc_trapped=
__tipc_pid=$BASHPID __tipc_aliases=
: "${__tipc_pids=} ${__tipc_outer_stack=} ${__tipc_outer_loops=} ${__tipc_cds=} ${__tipc_timeout=}"
__tipc_pids+=" $BASHPID"
RANDOM=$__tipc_now

# With this, bash finds nothing on PATH, however the script changes it, and calls command_not_found_handle.
EXECIGNORE='*'

source "$__tipc_home/recorder/events.bash"
source "$__tipc_home/recorder/files.bash"
source "$__tipc_home/recorder/programs.bash"
source "$__tipc_home/recorder/builtins.bash"
source "$__tipc_home/recorder/loops.bash"
source "$__tipc_home/recorder/debug_trap.bash"

# Bash says nothing when a loop ends, so its keywords do. `&& :` hands $? on without tripping `set -e`.
builtin shopt -s expand_aliases
builtin alias for='{ __tipc_enter && :; for' select='{ __tipc_enter && :; select' done='done; __tipc_leave && :; }'
builtin alias while='{ __tipc_enter && :; while __tipc_turn && :;' until='{ __tipc_enter && :; until __tipc_turn && :;'
builtin set -T
builtin trap '[[ ${BASH_SOURCE-} == "$__tipc_home"/* ]] || __tipc_before "$@" "$_" || : "$_"' DEBUG
