# Every bash in the sandbox reads this file through BASH_ENV. It notes what the script does, one file for each event,
# and keeps programs from starting. It shares the script's shell, so its names begin with __tipc_, it calls builtins as
# such, and it uses no =~, which would replace the script's BASH_REMATCH.

__tipc_home=${BASH_SOURCE%/recorder/*}
declare -A __tipc_kinds __tipc_builtins __tipc_marks __tipc_assigned __tipc_asked
source "$__tipc_home/settings.bash"
declare -a __tipc_loops=() __tipc_turns=() __tipc_values=() __tipc_depths=()
__tipc_count=0 __tipc_background= __tipc_pending= __tipc_announced= __tipc_stdin= __tipc_muted= __tipc_trapped=
__tipc_pid=$BASHPID __tipc_aliases= __tipc_text= __tipc_strict=
: "${__tipc_pids=} ${__tipc_outer_stack=} ${__tipc_outer_loops=} ${__tipc_cds=} ${__tipc_timeout=}"
: "${__tipc_outer_place=} ${__tipc_gpus=} ${__tipc_tasks=}"
__tipc_job_prefix=808080 # Made-up job ids begin with this, and slurm.py looks for it.
__tipc_pids+=" $BASHPID"
__tipc_follows=${__tipc_marks[:0:follow]-}

# Seed $RANDOM so that each shell draws different numbers, but the same ones in every recording.
builtin printf . >>"$__tipc_home/events/shells"
builtin read -r __tipc_shells <"$__tipc_home/events/shells" || :
RANDOM=$((__tipc_now + ${#__tipc_shells}))

if [[ ! ${__tipc_screen-} ]]; then
    __tipc_readlink=$(PATH=$__tipc_path && type -P readlink)
    export __tipc_readlink __tipc_screen=$("$__tipc_readlink" /proc/self/fd/199)
fi

# With this, bash finds nothing on PATH, however the script changes it, and calls command_not_found_handle.
EXECIGNORE='*'

source "$__tipc_home/recorder/events.bash"
source "$__tipc_home/recorder/files.bash"
source "$__tipc_home/recorder/programs.bash"
source "$__tipc_home/recorder/builtins.bash"
source "$__tipc_home/recorder/loops.bash"
source "$__tipc_home/recorder/debug_trap.bash"

# Loads the files for xargs, parallel and Slurm on demand. They need extglob, which the script must not find set.
__tipc_with_launchers() {
    local __tipc_state
    builtin shopt -q extglob && __tipc_state=-s || __tipc_state=-u
    builtin shopt -u expand_aliases
    builtin shopt -s extglob
    builtin source "$__tipc_home/recorder/branches.bash"
    builtin source "$__tipc_home/recorder/slurm.bash"
    "$@"
    builtin set -- $?
    builtin shopt "$__tipc_state" extglob
    return "$1"
}
[[ $__tipc_outer_stack || ! -f $0 ]] || __tipc_with_launchers __tipc_see_own_directives "$0" "$@"

# Bash does not report where a loop starts and ends, so alias its keywords. `&& :` keeps $? without tripping `set -e`.
builtin shopt -s expand_aliases
builtin alias for='{ __tipc_enter && :; for' select='{ __tipc_enter && :; select' done='done; __tipc_leave && :; }'
builtin alias while='{ __tipc_enter && :; while __tipc_turn && :;' until='{ __tipc_enter && :; until __tipc_turn && :;'
builtin set -T
builtin trap '[[ ${BASH_SOURCE-} == "$__tipc_home"/* ]] || __tipc_before "$@" "$_" || : "$_"' DEBUG
