# Looks at each command before bash runs it.

# Moves the first word of __tipc_rest, as it is written, to __tipc_word.
__tipc_next_word() {
    local open= plain char
    __tipc_word=
    while [[ $__tipc_rest ]]; do
        plain=${__tipc_rest%%[\ \"\'\\\`\(\)\{\}$'\n']*}
        char=${__tipc_rest:${#plain}:1} __tipc_word+=$plain __tipc_rest=${__tipc_rest:${#plain}+1}
        case ${open: -1}:$char in
        :[\ $'\n']) [[ $__tipc_word ]] && return || continue ;;
        "':'" | '":"' | '`:`' | '(:)' | '{:}') open=${open%?} ;;
        \':* | \":\') ;;
        *:\\) char+=${__tipc_rest::1} __tipc_rest=${__tipc_rest:1} ;;
        \":[\(\{]) [[ $__tipc_word == *\$ ]] && open+=$char ;;
        *:[\"\'\`\(\{]) open+=$char ;;
        esac
        __tipc_word+=$char
    done
    [[ $__tipc_word ]]
}

# Expands __tipc_word into __tipc_fields as bash would, except for globs. Call it with the script's arguments.
__tipc_expand() {
    case $__tipc_word in
    *[\<\>]\(*) __tipc_fields=() ;;
    *[\$\`\"\'\\~\{]*) local __tipc_muted=1; builtin eval "__tipc_fields=($__tipc_word)" 2>/dev/null ;;
    *) __tipc_fields=("$__tipc_word") ;;
    esac
}

# Succeeds if expanding __tipc_word could run a command or end the shell, so that only bash itself may expand it.
__tipc_has_effects() {
    [[ $__tipc_word == *@(\$\(|\`|\$\[|\$\{*[?=]*\})* ]]
}

__tipc_note_globs() {
    local __tipc_field __tipc_kept __tipc_matches
    for __tipc_field in "${__tipc_fields[@]}"; do
        [[ $__tipc_field == *[*?]* ]] || continue
        # A pattern that survives nullglob unchanged was quoted, and so is no glob.
        __tipc_kept=$(builtin set +f; builtin shopt -s nullglob; builtin eval "builtin printf '\37%s\37' $__tipc_word")
        [[ $__tipc_kept == *$'\37'"$__tipc_field"$'\37'* ]] && continue
        __tipc_matches=$(IFS=; builtin set +f; builtin printf '\37%s' $__tipc_field)
        __tipc_add "glob=$__tipc_field$__tipc_matches"
    done
}

__tipc_scan_arguments() {
    local __tipc_operator
    while __tipc_next_word; do
        case $__tipc_word in
        '<<'*) return ;;
        \> | \>[\>\|] | [0-9\&]\> | [0-9\&]\>\> | \<)
            __tipc_operator=$__tipc_word
            __tipc_next_word && ! __tipc_has_effects && __tipc_expand "$@" && ((${#__tipc_fields[@]} == 1)) || continue
            __tipc_clear_way "$__tipc_operator" "$__tipc_fields"
            [[ $__tipc_name == ?(:|true) && $__tipc_operator != '<' ]] &&
                __tipc_builtin empty : "$__tipc_operator" "$__tipc_fields"
            ;;
        *[*?\$]*)
            [[ $__tipc_announced && $__tipc_options != *f* ]] && ! __tipc_has_effects && __tipc_expand "$@" &&
                [[ ${__tipc_fields[*]} == *[*?]* ]] && __tipc_event=$__tipc_announced __tipc_note_globs "$@"
            ;;
        esac
    done
}

__tipc_scan_test() {
    local __tipc_operator
    while __tipc_next_word; do
        [[ $__tipc_word == -[defrsx] ]] && __tipc_operator=$__tipc_word && __tipc_next_word || continue
        __tipc_expand "$@"
        builtin test "$__tipc_operator" "$__tipc_fields"
        __tipc_note_in_place test "status=$?" "word=$__tipc_operator" "word=$__tipc_fields"
    done
}

__tipc_note_decision() {
    local __tipc_name
    for __tipc_name in "${!__tipc_assigned[@]}"; do
        if [[ ${!__tipc_name} == *"$__tipc_unknown"* && "$BASH_COMMAND " == *[!A-Za-z0-9_]$__tipc_name[!A-Za-z0-9_]* ]]; then
            __tipc_note decision "word=$__tipc_name" "text=$BASH_COMMAND"
            return
        fi
    done
}

# Bash copies a function at each call, so this one stays small, and returns early for most commands.
__tipc_before() { # SCRIPT_ARGUMENT... LAST_ARGUMENT_OF_PREVIOUS_COMMAND
    local - __tipc_options=$-
    builtin set +eux
    # Bash turns `set -e` off inside $(…), whose failure can still end the script.
    [[ $BASH_SUBSHELL != 0 && $__tipc_options != *e* ]] || __tipc_strict=${__tipc_options//[^e]/}
    [[ $__tipc_pid == "$BASHPID" ]] || __tipc_pid=$BASHPID __tipc_pids+=" $BASHPID"
    [[ $! == "$__tipc_background" ]] || __tipc_see_background
    [[ $__tipc_trapped ]] && return
    [[ $__tipc_pending ]] && __tipc_follow_loop
    __tipc_announced= __tipc_text=$BASH_COMMAND
    [[ $BASH_COMMAND == *SECONDS* ]] && __tipc_read_clock && SECONDS=$__tipc_elapsed
    case $BASH_COMMAND in
    *\ -[defrsx]\ *) ;;
    __tipc_* | : | echo\ *) [[ $BASH_COMMAND == *\>* ]] || return ;;
    \[*) ((${#__tipc_marks[@]})) || return ;;
    *=*) __tipc_is_assignment && return ;;
    esac
    __tipc_see "${@:1:$#-1}"
}

__tipc_is_assignment() { # This fails if the command may do more than assign.
    local name=${BASH_COMMAND%%=*} value=${BASH_COMMAND#*=}
    [[ $name && $name != *[!A-Za-z0-9_]* ]] || return
    case $value in
    \(*\**) return 1 ;;
    \$\(*\)) [[ $value == *\)?* ]] && return 1 ;;
    \"*\") [[ $value == \"*\"?* ]] && return 1 ;;
    *\ *) return 1 ;;
    esac
    __tipc_assigned[$name]=
}

__tipc_see_background() {
    local pid pids=() list=$__tipc_home/events/running$BASHPID
    __tipc_background=$!
    # A process substitution sets $! too, but is no job. `%+` would miss a job that has ended at once.
    builtin jobs -p >|"$list"
    while IFS= builtin read -r pid; do
        [[ ${__tipc_asked[job$pid]} ]] || __tipc_asked[job$pid]=1 pids+=("$pid")
    done <"$list"
    # Waiting keeps the events in order.
    if ((${#pids[@]})); then
        builtin wait "${pids[@]}" 2>/dev/null
        pids[-1]=$! # The script knows a pipeline by its last process.
        for pid in "${pids[@]}"; do __tipc_note background "pid=$pid"; done
        return
    fi
    # No trap runs between `(a) &` and `(b) &`, so the second waits for the first itself.
    while [[ /proc/$!/fd/0 -ef /dev/null && (! -p /proc/$!/fd/1 || /proc/$!/fd/1 -ef /dev/fd/199) ]]; do
        __tipc_real sleep 0.02
    done
}

__tipc_see() {
    local __tipc_rest=$BASH_COMMAND __tipc_word __tipc_fields __tipc_name=
    builtin set -f +o noclobber
    ((${#FUNCNAME[@]} < 100)) || { __tipc_note unsupported "text=functions that call each other 100 deep"; exit 1; }
    case $BASH_COMMAND in
    for\ *) __tipc_see_for "$@" ;;
    \(\(* | \[\ * | \[\[\ * | test\ * | case\ *) __tipc_see_test "$@" ;;
    break\ [2-9] | continue\ [2-9]) __tipc_drop $((${BASH_COMMAND#* } - 1)) ;;
    return | return\ *) while ((${#__tipc_loops[@]} && __tipc_depths[-1] >= ${#FUNCNAME[@]} - 1)); do __tipc_drop 1; done ;;
    select\ *) __tipc_note question ;;
    exit | exit\ *) __tipc_note exit ;;
    ulimit\ *\ * | umask\ [0-9ugoa]*) __tipc_note limit "word=${BASH_COMMAND%% *}" ;;
    shopt\ -s*expand_aliases*) __tipc_aliases=1 ;;
    *) __tipc_see_command "$@" ;;
    esac
}

__tipc_see_for() {
    ((${#__tipc_loops[@]})) || return
    __tipc_name=${BASH_COMMAND#for }
    __tipc_pending=${__tipc_name%% *}
    ((__tipc_turns[-1]++)) || [[ ${BASH_COMMAND//[\[\$]\*} != *[*?]* ]] ||
        __tipc_note_listing "${BASH_COMMAND#* in }" "$@"
}

__tipc_note_listing() { # WORDS SCRIPT_ARGUMENT...
    local __tipc_rest=$1 __tipc_word __tipc_fields __tipc_field __tipc_matches
    shift
    while __tipc_next_word; do
        [[ $__tipc_word == *[*?]* && $__tipc_word != @(\"*([!\"])\"|\'*\') ]] || continue
        [[ $__tipc_word == @(\$\(*\)|\`*\`) ]] && continue # A glob in `$(ls *)` is noted with `ls`.
        __tipc_expand "$@"
        for __tipc_field in "${__tipc_fields[@]}"; do
            [[ $__tipc_field == *[*?]* ]] || continue
            __tipc_matches=$(builtin compgen -G "$__tipc_field" | __tipc_real wc -l)
            __tipc_note_in_place listing "status=$((!__tipc_matches))" "matches=$__tipc_matches" "word=$__tipc_field"
        done
    done
}

__tipc_see_test() {
    ((${#__tipc_marks[@]})) && __tipc_note_decision
    if [[ $BASH_COMMAND != \(\(* ]]; then
        [[ $BASH_COMMAND == *\ -[defrsx]\ * ]] && __tipc_scan_test "$@"
        return
    fi
    # The parts of a loop's head like ((i = 0; i < 3; i++)) come as commands, on the loop's own line.
    [[ ${#__tipc_loops[@]} != 0 && ${__tipc_loops[-1]#*$'\37'}, == "${BASH_LINENO[2]}",* ]] || return
    [[ $BASH_COMMAND == *"${__tipc_values[-1]%%=*}"* ]] || return
    [[ ${__tipc_values[-1]} ]] || { __tipc_pending=? && __tipc_follow_loop; }
    __tipc_pending=${__tipc_values[-1]%%=*}
    ((++__tipc_turns[-1] % 200)) || __tipc_note loop "turns=$((__tipc_turns[-1] / 2))"
}

__tipc_see_command() {
    local __tipc_prefix=
    while __tipc_next_word; do
        __tipc_name=${__tipc_word%%[\[+=]*}
        if [[ $__tipc_word == *=* && $__tipc_name == [A-Za-z_]* && $__tipc_name != *[!A-Za-z0-9_]* ]]; then
            __tipc_assigned[$__tipc_name]= __tipc_name=
            [[ $__tipc_word == *=\(* && ${__tipc_word//[\[\$]\*} == *\** ]] && __tipc_word=${__tipc_word#*\(} &&
                __tipc_note_listing "${__tipc_word%\)}" "$@"
            continue
        fi
        case $__tipc_word in [\<\>]* | [0-9\&][\<\>]* | \{*\}[\<\>]*)
            __tipc_rest="$__tipc_word $__tipc_rest" __tipc_name=
            break
        esac
        __tipc_expand "$@"
        __tipc_name=${__tipc_fields[0]}
        [[ $__tipc_name == exec ]] && __tipc_prefix=exec __tipc_name=${__tipc_fields[1]}
        [[ $__tipc_name ]] && break
    done
    if [[ $__tipc_prefix && $__tipc_name ]]; then
        exec() { (__tipc_run "$@"); exit; }
    elif [[ $__tipc_prefix ]]; then
        builtin unset -f exec
        __tipc_name=exec
    fi
    case $__tipc_name in
    '') ;;
    local | export | declare | readonly)
        while __tipc_next_word; do [[ $__tipc_word == [A-Za-z_]*([A-Za-z0-9_])=* ]] && __tipc_assigned[${__tipc_word%%=*}]=; done
        ;;
    source | .) __tipc_next_word && __tipc_expand "$@" && __tipc_see_source "$__tipc_fields" ;;
    *)
        if [[ $__tipc_name == */* ]] || { [[ ! ${__tipc_builtins[$__tipc_name]} ]] && ! builtin declare -F -- "$__tipc_name" >/dev/null; }; then
            __tipc_announce
        fi
        ;;
    esac
    if [[ ! -c /dev/stdin && $__tipc_announced ]]; then __tipc_stdin=$(builtin exec "$__tipc_readlink" /proc/self/fd/0); else __tipc_stdin=; fi
    [[ $__tipc_announced || $__tipc_rest == *\>* ]] && __tipc_scan_arguments "$@"
}

# Skips the files that set up the user's shell, and a virtual environment that does not exist.
__tipc_see_source() {
    case /$1 in
    */conda.sh | */mamba.sh | */.bashrc | */.bash_profile | */.profile | */etc/profile | */etc/profile.d/* | */etc/bashrc | */init/bash) ;;
    /activate | /deactivate | *conda*/bin/activate | *forge*/bin/activate) ;;
    */activate) [[ -f $1 ]] && __tipc_note source "word=$1" && return ;;
    *) __tipc_note_in_place source "word=$1"; return ;;
    esac
    __tipc_note activation word=source "word=$1"
    if [[ $__tipc_name == . ]]; then .() { builtin unset -f .; }; else source() { builtin unset -f source; }; fi
}

__tipc_announce() {
    __tipc_note announce "word=$__tipc_name" "text=$BASH_COMMAND"
    __tipc_announced=$__tipc_event
    # Bash does not call command_not_found_handle for a name with a slash, so define a function of that name.
    [[ $__tipc_name == */* ]] || return
    if [[ $__tipc_name == *[!A-Za-z0-9_./+,@%:-]* ]]; then
        __tipc_note unsupported "text=a program with the path '$__tipc_name'"
        exit 1
    fi
    builtin eval "function $__tipc_name { (__tipc_run $__tipc_name \"\$@\"); }"
}
