# Writes one file for each event.

__tipc_note() { # KIND FIELD=VALUE...
    [[ $__tipc_muted ]] && return
    local IFS=$'\37'
    __tipc_event=$BASHPID.$((++__tipc_count))
    builtin printf '%s\0' "kind=$1" "cwd=$PWD" "options=${__tipc_options-}" "strict=$__tipc_strict" "${@:2}" \
        "stack=${BASH_SOURCE[*]}"$'\36'"${BASH_LINENO[*]}"$'\35'"$__tipc_outer_stack" >>"$__tipc_home/events/$__tipc_event"
    builtin echo "$__tipc_event" >>"$__tipc_home/events/order"
}

__tipc_add() {
    [[ $__tipc_muted ]] || builtin printf '%s\0' "$@" >>"$__tipc_home/events/$__tipc_event"
}

__tipc_list_loops() {
    local index
    __tipc_listed=$__tipc_outer_loops
    for index in "${!__tipc_loops[@]}"; do
        __tipc_listed+=${__tipc_loops[index]}$'\37'${__tipc_turns[index]}$'\37'${__tipc_values[index]}$'\36'
    done
}

__tipc_note_command() { # KIND WORD...
    [[ $__tipc_muted ]] && return
    # This comes before any local variable, which could hide one of the script's.
    { builtin declare -p -- "${!__tipc_assigned[@]}" __tipc_pid; builtin declare -px; } \
        >"$__tipc_home/events/$BASHPID.$((__tipc_count + 1)).variables" 2>/dev/null
    local pid=$BASHPID position flags word existing= streams words=("${@:2}")
    __tipc_list_loops
    { builtin read -r _ position && builtin read -r _ flags; } <"/proc/$pid/fdinfo/1"
    for word in "${words[@]}"; do [[ -e $word ]] && existing+=y || existing+=n; done
    # Most commands have no redirection, so skip the readlink, which would double the time.
    if [[ /dev/stdin -ef /dev/null && /dev/stdout -ef /dev/fd/199 && /dev/stderr -ef /dev/fd/199 ]]; then
        streams=/dev/null$'\n'$__tipc_screen$'\n'$__tipc_screen
    else
        streams=$(builtin exec "$__tipc_readlink" "/proc/$pid/fd/"{0,1,2})
    fi
    __tipc_note "$1" "announced=$__tipc_announced" "loops=$__tipc_listed" "pids=$__tipc_pids $pid" "cds=$__tipc_cds" \
        "position=$position" "flags=$flags" "existing=$existing" "inherited=$__tipc_stdin" "errexit=$__tipc_errexit" \
        "timeout=$__tipc_timeout" "gpus=$__tipc_gpus" "trapped=$__tipc_trapped" "text=$__tipc_text" \
        "streams=$streams" "${words[@]/#/word=}"
}

# Sets __tipc_mark to the made-up answer, if any, that tipc wants from the command at this place.
__tipc_find_mark() {
    __tipc_find_place
    __tipc_mark=${__tipc_marks[$__tipc_place:$1]}
}

# Sets __tipc_place to the current file and line. Code in `bash -c` or an exported function gets its caller's.
__tipc_find_place() {
    local index
    __tipc_place=$__tipc_outer_place
    for index in "${!BASH_SOURCE[@]}"; do
        case ${BASH_SOURCE[index]} in "$__tipc_home"/* | '' | main | environment) continue ;; esac
        __tipc_place=${BASH_SOURCE[index]}:${BASH_LINENO[index - 1]}
        return
    done
}

# Notes an event that is not a command, such as a file test, with its place among the commands.
__tipc_note_in_place() { # KIND FIELD=VALUE...
    __tipc_list_loops
    __tipc_note "$@" "loops=$__tipc_listed" "pids=$__tipc_pids" "cds=$__tipc_cds" "trapped=$__tipc_trapped" \
        "text=$__tipc_text" errexit= timeout=
}

# Prints made-up output. This is one number, or a table with that number in any line and field that the script may pick,
# or a label that names the command for live_values.py, or nothing.
__tipc_print() {
    local row=$__tipc_unknown:$__tipc_unknown=$__tipc_unknown,$__tipc_unknown
    case $__tipc_mark in
    print) builtin echo "$__tipc_unknown" ;;
    table) builtin printf "%.0s$row $row $row $row\n" 1 2 3 4 5 ;;
    label) builtin echo "$__tipc_unknown@$__tipc_event  :=,/$__tipc_unknown" ;;
    empty | fail) ;;
    *) return 1 ;;
    esac
}
