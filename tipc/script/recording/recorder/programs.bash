# Handles the commands that are no part of bash. Tools really run, and programs are only noted.

command_not_found_handle() { __tipc_run "$@"; }

__tipc_run() { # Call this only in a subshell.
    __tipc_errexit=${-//[^e]/}
    builtin trap - DEBUG ERR
    builtin set +eux +o noclobber
    builtin unset -f command_not_found_handle
    IFS=$' \t\n'
    __tipc_dispatch "$@"
}

__tipc_dispatch() {
    local __tipc_name=$1 __tipc_first
    case $1 in /bin/* | /usr/bin/* | /usr/local/bin/*) __tipc_name=${1##*/} ;; esac
    case ${__tipc_name:+${__tipc_kinds[$__tipc_name]}}:$__tipc_name in
    *:nohup) __tipc_dispatch "${@:2}" ;;
    *:env) __tipc_env "$@" ;;
    *:timeout) __tipc_limited "$@" ;;
    *:sbatch | *:srun | *:parallel) __tipc_with_launchers "__tipc_$__tipc_name" "${@:2}" ;;
    *:xargs) if [[ ${2:-echo} == echo ]]; then __tipc_tool xargs "${@:2}"; else __tipc_with_launchers __tipc_xargs "${@:2}"; fi ;;
    *:scontrol) if [[ $2\ $3 == show\ hostname* ]]; then __tipc_tool echo localhost; else __tipc_program "$@"; fi ;;
    *:bash | *:sh)
        for __tipc_first in "${@:2}"; do [[ $__tipc_first == [-+]* || $__tipc_first == pipefail ]] || break; done
        if [[ -f $__tipc_first || " ${*:2:2}" == *\ -c\ * || $2 == -?c ]]; then __tipc_shell "${@:2}"; else __tipc_program "$@"; fi
        ;;
    tool:*) __tipc_tool "$__tipc_name" "${@:2}" ;;
    idle:*) __tipc_idle "$__tipc_name" "${@:2}" ;;
    *)
        # An installed program may be a script too, as pyenv's are, but it is no part of the project.
        [[ $1 == *.sh || $1 != /* || $1 == "$__tipc_root"/* ]] && [[ $1 == */* && $1 != */bin/python* && -f $1 && -x $1 ]] &&
            builtin read -rn 100 __tipc_first <"$1"
        case $__tipc_first in
        '#!'*[/\ ]bash | '#!'*/sh) __tipc_shell "$@" ;;
        '#!'*/bash\ -* | '#!'*/sh\ -*) __tipc_shell "-${__tipc_first##* -}" "$@" ;;
        *) __tipc_program "$@" ;;
        esac
        ;;
    esac
}

__tipc_env() {
    local __tipc_words=("$@")
    shift
    while [[ $1 == [A-Za-z_]*=* ]]; do builtin export "$1" && shift || break; done
    case $1 in
    '') __tipc_tool env ;;
    -*) __tipc_program "${__tipc_words[@]}" ;;
    *) __tipc_dispatch "$@" ;;
    esac
}

__tipc_limited() {
    shift
    while [[ $1 == -* ]]; do
        case $1 in -s | -k | --signal | --kill-after) shift ;; esac
        shift
    done
    __tipc_timeout+=" $1"
    __tipc_dispatch "${@:2}"
}

__tipc_shell() {
    local __tipc_word
    __tipc_note shell "announced=$__tipc_announced"
    for __tipc_word; do [[ -f $__tipc_word ]] && __tipc_add "word=$__tipc_word" && break; done
    __tipc_list_loops
    __tipc_find_place
    builtin export __tipc_outer_place=$__tipc_place
    local IFS=$'\37'
    __tipc_outer_stack=${BASH_SOURCE[*]}$'\36'${BASH_LINENO[*]}$'\35'$__tipc_outer_stack
    __tipc_outer_loops=$__tipc_listed __tipc_pids+=" $BASHPID"
    builtin export __tipc_outer_stack __tipc_outer_loops __tipc_pids __tipc_cds __tipc_timeout BASH_ENV=$__tipc_home/recorder/main.bash
    "$BASH" "$@"
    builtin set -- $?
    __tipc_note ended "status=$1"
    return "$1"
}

__tipc_idle() {
    __tipc_note_command idle "$@"
    __tipc_find_mark "$1"
    __tipc_print && return
    [[ $1 != @(pgrep|pidof|lsof) ]]
}

__tipc_has_own_input() {
    [[ ! -c /dev/stdin && $(builtin exec "$__tipc_readlink" /proc/self/fd/0) != "$__tipc_stdin" ]]
}

__tipc_program() {
    __tipc_note_command program "$@"
    if [[ ! $__tipc_muted ]]; then
        builtin printf . >>"$__tipc_home/events/started"
        builtin echo "$__tipc_started" >&199
        __tipc_has_own_input && __tipc_real head -c 100000 >"$__tipc_home/events/$__tipc_event.input"
    fi
    # Write a byte, so that the next writer's file position shows whether it shares this descriptor.
    [[ -f /dev/stdout ]] && builtin echo
    __tipc_find_mark "$1"
    __tipc_print
    [[ $__tipc_mark == invert ]] || __tipc_find_mark "$__tipc_text" # The text tells `python a || python b` apart.
    [[ $__tipc_mark != invert ]] || return "${__tipc_marks[:0:status]-1}"
}

__tipc_tool() {
    local __tipc_status __tipc_errors=/dev/null __tipc_input=
    case "$1 ${*:2} " in
    find\ *\ -exec* | find\ *\ -ok*) __tipc_program "$@"; return ;;
    tail\ -[fF]\ * | tail\ *\ -[fF]\ *) __tipc_note_command idle "$@"; return ;;
    esac
    __tipc_note_command tool "$@"
    if [[ ! $__tipc_muted ]]; then
        __tipc_errors=$__tipc_home/events/$__tipc_event.errors
        [[ $__tipc_text == *'<<'* ]] && __tipc_input=$__tipc_home/events/$__tipc_event.input && __tipc_real cat >"$__tipc_input"
    fi
    __tipc_find_mark "$1"
    if __tipc_print; then __tipc_add made_up=1; [[ $__tipc_mark != fail ]]; return; fi
    if [[ $__tipc_follows && ! $__tipc_muted && $1 != @(tee|rm|mkdir|cp|mv|touch|ln|chmod) ]]; then
        if [[ ! $__tipc_input ]] && __tipc_has_own_input &&
            [[ -p /dev/stdin && ($1 != head || $__tipc_follows == label) ]]; then
            __tipc_input=$__tipc_home/events/$__tipc_event.piped
            __tipc_real head -c 10000000 >"$__tipc_input"
        fi
        if [[ $* == *$__tipc_unknown* ]] || { [[ $__tipc_input ]] && __tipc_real grep -q "$__tipc_unknown" "$__tipc_input"; }; then
            __tipc_pass_on "$@"
            return
        fi
    fi
    case $1 in
    ls | find)
        __tipc_input=$__tipc_home/events/listed$BASHPID
        __tipc_real "$@" >"$__tipc_input"
        __tipc_status=$?
        __tipc_real cat "$__tipc_input"
        __tipc_add "matches=$(__tipc_real wc -l <"$__tipc_input")"
        (exit "$__tipc_status")
        ;;
    date) __tipc_date "${@:2}" ;;
    mktemp) __tipc_mktemp "${@:2}" ;;
    *) if [[ $__tipc_input ]]; then __tipc_real "$@" <"$__tipc_input"; else __tipc_real "$@"; fi ;;
    esac 2>"$__tipc_errors"
    __tipc_status=$?
    __tipc_add "status=$__tipc_status"
    [[ -s $__tipc_errors ]] && __tipc_real head -c 10000 "$__tipc_errors" >&2
    [[ $__tipc_mark == invert ]] && return $((!__tipc_status))
    [[ $__tipc_mark == forgive ]] && return 0
    if [[ $__tipc_may_guess && $__tipc_status != 0 && -e "$__tipc_home/events/started" ]]; then
        [[ $1 == cp || ($1 == cat && -f /dev/stdout) ]] && __tipc_add forgiven=1 && return 0
    fi
    return "$__tipc_status"
}

# Makes a filter pass a made-up answer on, since dropping it would hide where it goes. A check of the answer passes in
# one recording and fails in the other.
__tipc_pass_on() {
    local __tipc_mark=${__tipc_follows/table/print}
    [[ -f /dev/stdout ]] || __tipc_print
    [[ $__tipc_follows == table && (" $*" == \ ?(e|f)grep*\ -*([a-zA-Z])q* || $* == @(?(g|m)awk*exit*|jq*\ -e*|diff*|cmp*)) ]] && return 1
    [[ $__tipc_follows == table && $1 == ?(e|f)grep && /dev/stdout -ef /dev/null ]] && return 1
    return 0
}

# Reads a fake clock that moves only when a program starts, so that every recording sees the same times.
__tipc_read_clock() {
    local dots=
    [[ -e "$__tipc_home/events/started" ]] && IFS= builtin read -r dots <"$__tipc_home/events/started"
    __tipc_elapsed=$((${#dots} * __tipc_pace))
}

__tipc_date() {
    local text
    __tipc_read_clock
    case " $*" in *\ -[drf]* | *\ --date*) ;; *) builtin set -- -d "@$((__tipc_now + __tipc_elapsed))" "$@" ;; esac
    text=$(__tipc_real date "$@") || return
    __tipc_add "printed=$text"
    builtin echo "$text"
}
