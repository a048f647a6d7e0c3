# Keeps track of the loops around a command, and of their variables.

__tipc_enter() {
    local status=$? IFS=,
    __tipc_loops+=("$BASHPID.$((++__tipc_count))"$'\37'"${BASH_LINENO[*]}")
    __tipc_turns+=(0) __tipc_values+=('') __tipc_depths+=("${#FUNCNAME[@]}")
    __tipc_pending=
    return "$status"
}

__tipc_leave() {
    local status=$?
    # With nullglob, bash says nothing of a loop whose glob has no match.
    if [[ ${__tipc_turns[*]: -1} == 0 ]] && builtin shopt -q nullglob; then
        __tipc_note_in_place listing status=1 "line=${__tipc_loops[-1]#*$'\37'}"
    fi
    __tipc_drop 1
    return "$status"
}

__tipc_drop() {
    local left=$1
    while ((left-- > 0 && ${#__tipc_loops[@]})); do
        builtin unset '__tipc_loops[-1]' '__tipc_turns[-1]' '__tipc_values[-1]' '__tipc_depths[-1]'
    done
    __tipc_pending=
}

__tipc_turn() { # This counts an iteration of a while or until loop.
    local status=$?
    __tipc_pending=?
    if ((++__tipc_turns[-1] % 100 == 0)); then __tipc_note loop "turns=${__tipc_turns[-1]}"; fi
    return "$status"
}

# The variable of a loop has its value only when the command after the loop's head begins.
__tipc_follow_loop() {
    local __tipc_name
    case $__tipc_pending:$BASH_COMMAND in
    *::) return ;;
    '?:'*read\ *)
        __tipc_name=" ${BASH_COMMAND#*read }"
        local IFS=' '
        for __tipc_name in ${__tipc_name%%[<>]*}; do
            [[ $__tipc_name == *[!A-Za-z0-9_]* || $__tipc_name == [0-9]* ]] && continue
            __tipc_assigned[$__tipc_name]=
            [[ $__tipc_pending == '?' ]] && __tipc_pending=$__tipc_name
        done
        return
        ;;
    '?:'\[*\$* | '?:(('*)
        __tipc_name=${BASH_COMMAND#*[\$\(]}
        __tipc_name=${__tipc_name#"${__tipc_name%%[A-Za-z_]*}"}
        __tipc_pending=${__tipc_name%%[!A-Za-z0-9_]*}
        ;;
    esac
    if [[ $__tipc_pending == [A-Za-z_]* ]]; then
        __tipc_values[-1]=$__tipc_pending=${!__tipc_pending} __tipc_assigned[$__tipc_pending]=
    fi
    __tipc_pending=
}
