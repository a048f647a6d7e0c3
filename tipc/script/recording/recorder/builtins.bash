# Wraps the builtins whose effects the recording must see.

__tipc_builtin() { # KIND WORD...
    local - __tipc_errexit=${-//[^e]/} IFS=$' \t\n'
    builtin set +eux +o noclobber
    __tipc_note_command "$@"
    return 0
}

# Only text that goes to a file, or straight into a pipeline, can matter.
echo() {
    if [[ -f /dev/stdout || $BASHPID != "$__tipc_pid" ]]; then __tipc_builtin text echo "$@"; fi
    builtin echo "$@"
}

printf() {
    if [[ ${1-} != -v && (-f /dev/stdout || $BASHPID != "$__tipc_pid") ]]; then __tipc_builtin text printf "$@"; fi
    builtin printf "$@"
}

__tipc_note_reading() {
    local __tipc_position
    [[ -f /dev/stdin ]] || return 0
    IFS=$' \t' builtin read -r _ __tipc_position <"/proc/$BASHPID/fdinfo/0"
    ((__tipc_position)) || __tipc_builtin reading read
}

read() {
    if [[ /dev/stdin -ef /dev/null ]]; then __tipc_note question; fi
    __tipc_note_reading
    builtin read "$@"
}

mapfile() { __tipc_note_reading; builtin mapfile "$@"; }
readarray() { mapfile "$@"; }

wait() {
    local - __tipc_mark
    __tipc_builtin idle wait "$@"
    builtin set +eux
    __tipc_find_mark "$__tipc_text"
    [[ $__tipc_mark != invert ]] || return "${__tipc_marks[:0:status]-1}"
}

kill() {
    __tipc_builtin idle kill "$@"
    [[ ${1-} == -0 ]] || return 0
    # `kill -0` alternately passes and fails, so that a liveness check passes and a waiting loop ends.
    ((__tipc_asked[line$BASH_LINENO]++ % 2 == 0))
}

compgen() {
    builtin compgen "$@" && return
    [[ ${1-} != -G ]] || __tipc_note_in_place listing status=1 "word=${2-}"
    return 1
}

type() { local EXECIGNORE=; builtin type "$@"; }
hash() { [[ $# == 0 || $1 == -* ]] || type "$@" >/dev/null; }

command() {
    case ${1-} in
    -v | -V) local EXECIGNORE=; builtin command "$@" ;;
    */*) (__tipc_run "$@") ;;
    *) builtin command "$@" ;;
    esac
}

# Makes an EXIT trap announce itself, because bash does not report the commands that run inside a trap.
trap() {
    [[ " ${*:2} " == *\ DEBUG\ * ]] && __tipc_note unsupported "text=a DEBUG trap"
    if [[ $# -gt 1 && $1 && $1 != -* && " ${*:2} " == *\ @(EXIT|0)\ * ]]; then
        builtin trap "__tipc_begin_trap && :; $1" "${@:2}"
    else
        builtin trap "$@"
    fi
}

__tipc_begin_trap() {
    local status=$?
    __tipc_trapped=1 __tipc_announced= __tipc_text=
    __tipc_note trap
    return "$status"
}

# The recorder turns expand_aliases on, so ignore the script's aliases unless it turned that on too.
alias() { [[ ! $__tipc_aliases ]] || builtin alias "$@"; }
