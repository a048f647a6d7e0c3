# Read through BASH_ENV by every bash in the sandbox. It notes what the script does, one file for each event, and
# keeps programs from starting. It shares the script's shell, so its names begin with __tipc_, it calls builtins as
# such, and it uses no =~, which would replace the script's BASH_REMATCH.

declare -A __tipc_kinds __tipc_builtins __tipc_marks __tipc_assigned __tipc_asked
source /.tipc/settings.bash
declare -a __tipc_loops=() __tipc_turns=() __tipc_values=() __tipc_depths=()
__tipc_count=0 __tipc_background= __tipc_pending= __tipc_announced= __tipc_stdin= __tipc_muted= __tipc_trapped=
__tipc_pid=$BASHPID __tipc_aliases=
: "${__tipc_pids=} ${__tipc_outer_stack=} ${__tipc_outer_loops=} ${__tipc_cds=} ${__tipc_timeout=}"
__tipc_pids+=" $BASHPID"
RANDOM=$__tipc_now

# With this, bash finds nothing on PATH, however the script changes it, and calls command_not_found_handle.
EXECIGNORE='*'

# --- Events

__tipc_note() { # KIND FIELD=VALUE...
    [[ $__tipc_muted ]] && return
    local IFS=$'\37'
    __tipc_event=$BASHPID.$((++__tipc_count))
    builtin printf '%s\0' "kind=$1" "cwd=$PWD" "options=${__tipc_options-}" "${@:2}" \
        "stack=${BASH_SOURCE[*]}"$'\36'"${BASH_LINENO[*]}"$'\35'"$__tipc_outer_stack" >>"/.tipc/events/$__tipc_event"
    builtin echo "$__tipc_event" >>/.tipc/events/order
}

__tipc_add() {
    [[ $__tipc_muted ]] || builtin printf '%s\0' "$@" >>"/.tipc/events/$__tipc_event"
}

__tipc_real() {
    local PATH=$__tipc_path EXECIGNORE= BASH_ENV=
    builtin command -- "$@"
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
        >"/.tipc/events/$BASHPID.$((__tipc_count + 1)).variables" 2>/dev/null
    local pid=$BASHPID position flags word existing=
    __tipc_list_loops
    { builtin read -r _ position && builtin read -r _ flags; } <"/proc/$pid/fdinfo/1"
    for word in "${@:2}"; do [[ -e $word ]] && existing+=y || existing+=n; done
    __tipc_note "$1" "announced=$__tipc_announced" "loops=$__tipc_listed" "pids=$__tipc_pids $pid" "cds=$__tipc_cds" \
        "position=$position" "flags=$flags" "existing=$existing" "inherited=$__tipc_stdin" "errexit=$__tipc_errexit" \
        "timeout=$__tipc_timeout" "trapped=$__tipc_trapped" "text=$__tipc_text" \
        "streams=$(__tipc_real readlink "/proc/$pid/fd/"{0,1,2})"
    for word in "${@:2}"; do __tipc_add "word=$word"; done
}

# The sandbox's caller can ask for a command at one place to give another answer.
__tipc_find_mark() {
    local index=0
    while [[ ${BASH_SOURCE[index]} == /.tipc/* ]]; do ((++index)); done
    __tipc_mark=${__tipc_marks[${BASH_SOURCE[index]}:${BASH_LINENO[index - 1]}:$1]}
}

# One number, or a table in which any line and field that the script may pick holds that number.
__tipc_print() {
    local row=$__tipc_unknown:$__tipc_unknown=$__tipc_unknown,$__tipc_unknown
    case $__tipc_mark in
    print) builtin echo "$__tipc_unknown" ;;
    table) builtin printf "%.0s$row $row $row $row\n" 1 2 3 4 5 ;;
    *) return 1 ;;
    esac
}

# --- Commands that are no part of bash

command_not_found_handle() { __tipc_run "$@"; }

__tipc_run() { # in a process of its own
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
    local IFS=$'\37'
    __tipc_outer_stack=${BASH_SOURCE[*]}$'\36'${BASH_LINENO[*]}$'\35'$__tipc_outer_stack
    __tipc_outer_loops=$__tipc_listed __tipc_pids+=" $BASHPID"
    builtin export __tipc_outer_stack __tipc_outer_loops __tipc_pids __tipc_cds __tipc_timeout BASH_ENV=/.tipc/recorder.bash
    "$BASH" "$@"
}

__tipc_idle() {
    __tipc_note_command idle "$@"
    __tipc_find_mark "$1"
    __tipc_print && return
    [[ $1 != @(pgrep|pidof|lsof) ]]
}

__tipc_has_own_input() {
    [[ ! -c /dev/stdin && $(__tipc_real readlink /proc/self/fd/0) != "$__tipc_stdin" ]]
}

__tipc_program() {
    __tipc_note_command program "$@"
    if [[ ! $__tipc_muted ]]; then
        builtin printf . >>/.tipc/events/started
        builtin echo "$__tipc_started" >&199
        __tipc_has_own_input && __tipc_real head -c 100000 >"/.tipc/events/$__tipc_event.input"
    fi
    # The next writer's position then shows whether it shares this descriptor.
    [[ -f /dev/stdout ]] && builtin echo
    __tipc_find_mark "$1"
    __tipc_print
    [[ $__tipc_mark != invert ]]
}

__tipc_tool() {
    local __tipc_status __tipc_errors=/dev/null __tipc_input=
    case "$1 ${*:2} " in
    'xargs  ' | 'xargs echo '*) ;;
    xargs\ * | find\ *\ -exec* | find\ *\ -ok*) __tipc_program "$@"; return ;;
    tail\ -[fF]\ * | tail\ *\ -[fF]\ *) __tipc_note_command idle "$@"; return ;;
    esac
    __tipc_note_command tool "$@"
    if [[ ! $__tipc_muted ]]; then
        __tipc_errors=/.tipc/events/$__tipc_event.errors
        [[ $__tipc_text == *'<<'* ]] && __tipc_input=/.tipc/events/$__tipc_event.input && __tipc_real cat >"$__tipc_input"
    fi
    __tipc_find_mark "$1"
    __tipc_print && return
    case $1 in
    date) __tipc_date "${@:2}" ;;
    mktemp) __tipc_mktemp "${@:2}" ;;
    *) if [[ $__tipc_input ]]; then __tipc_real "$@" <"$__tipc_input"; else __tipc_real "$@"; fi ;;
    esac 2>"$__tipc_errors"
    __tipc_status=$?
    __tipc_add "status=$__tipc_status"
    [[ -s $__tipc_errors ]] && __tipc_real head -c 10000 "$__tipc_errors" >&2
    [[ $__tipc_mark == invert ]] && return $((!__tipc_status))
    [[ $__tipc_mark == forgive ]] && return 0
    if [[ $__tipc_may_guess && $__tipc_status != 0 && -e /.tipc/events/started ]]; then
        [[ $1 == cp || ($1 == cat && -f /dev/stdout) ]] && __tipc_add forgiven=1 && return 0
    fi
    return "$__tipc_status"
}

# The script may be recorded more than once, and these must give the same answers each time.
__tipc_read_clock() {
    local dots=
    [[ -e /.tipc/events/started ]] && IFS= builtin read -r dots </.tipc/events/started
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

__tipc_mktemp() {
    local path number=1
    path=$(__tipc_real mktemp -u "$@") || return
    local suffix=${path##*/}
    [[ $* == *X.* || $* == *--suffix* ]] && suffix=.${suffix##*.} || suffix=
    [[ $path == */* ]] && path=${path%/*} || path=.
    while [[ -e /.tipc/events/temporary$number ]]; do ((++number)); done
    : >"/.tipc/events/temporary$number"
    path+=/tmp.$__tipc_nonce$number$suffix
    if [[ " $*" == *\ -d* || " $*" == *\ --directory* ]]; then __tipc_real mkdir "$path"; else : >"$path"; fi || return
    __tipc_add "printed=$path"
    builtin echo "$path"
}

# --- Builtins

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
    ((position)) || __tipc_builtin reading read
}

read() {
    if [[ /dev/stdin -ef /dev/null ]]; then __tipc_note question; fi
    __tipc_note_reading
    builtin read "$@"
}

mapfile() { __tipc_note_reading; builtin mapfile "$@"; }
readarray() { mapfile "$@"; }
wait() { __tipc_builtin idle wait "$@"; }

kill() {
    __tipc_builtin idle kill "$@"
    [[ ${1-} == -0 ]] || return 0
    # A check that a process lives passes, and a loop that waits for its end ends.
    ((__tipc_asked[line$BASH_LINENO]++ % 2 == 0))
}

# A folder that is missing may be one that a program would have made. From there on, only the real run can tell where
# the script is, so __tipc_cds keeps the last folder that is certain, and each step since.
__tipc_move() {
    local from=$PWD target=${*: -1} unsure=$__tipc_cds
    if [[ $# -gt 1 && $target != [-+]* && ! -d $target && -e /.tipc/events/started ]]; then
        __tipc_real mkdir -p -- "$target" || :
        unsure=${unsure:-$from}
    elif [[ $# == 1 || $target == [-+/]* ]]; then
        unsure=
    fi
    [[ $unsure ]] || __tipc_note folder "word=$target"
    builtin "$@" || return
    __tipc_cds=${unsure:+$unsure$'\37'$target}
}

cd() { __tipc_move cd "$@"; }
pushd() { __tipc_move pushd "$@"; }
popd() { __tipc_move popd "$@"; }

type() { local EXECIGNORE=; builtin type "$@"; }
hash() { [[ $# == 0 || $1 == -* ]] || type "$@" >/dev/null; }

command() {
    case ${1-} in
    -v | -V) local EXECIGNORE=; builtin command "$@" ;;
    */*) (__tipc_run "$@") ;;
    *) builtin command "$@" ;;
    esac
}

# While a trap runs, bash does not say which command comes next.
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

# The aliases below need expand_aliases, which must not wake those of a script that never asked for it.
alias() { [[ ! $__tipc_aliases ]] || builtin alias "$@"; }

# --- Loops

__tipc_enter() {
    local status=$? IFS=,
    __tipc_loops+=("$BASHPID.$((++__tipc_count))"$'\37'"${BASH_LINENO[*]}")
    __tipc_turns+=(0) __tipc_values+=('') __tipc_depths+=("${#FUNCNAME[@]}")
    __tipc_pending=
    return "$status"
}

__tipc_leave() {
    local status=$?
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

__tipc_turn() { # of a while or until loop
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

# --- Before each command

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

# Gives __tipc_fields what bash will make of __tipc_word, but for globs. Its arguments are the script's own.
__tipc_expand() {
    case $__tipc_word in
    *[\<\>]\(*) __tipc_fields=() ;;
    *[\$\`\"\'\\~\{]*) local __tipc_muted=1; builtin eval "__tipc_fields=($__tipc_word)" 2>/dev/null ;;
    *) __tipc_fields=("$__tipc_word") ;;
    esac
}

# Expanding these twice would do something twice, or end the shell before its time.
__tipc_has_effects() {
    [[ $__tipc_word == *@(\$\(|\`|\$\[|\$\{*[?=]*\})* ]]
}

__tipc_note_globs() {
    local __tipc_field __tipc_kept __tipc_matches
    for __tipc_field in "${__tipc_fields[@]}"; do
        [[ $__tipc_field == *[*?]* ]] || continue
        # Quoted patterns are the ones that are left when those without a match are dropped.
        __tipc_kept=$(builtin set +f; builtin shopt -s nullglob; builtin eval "builtin printf '\37%s\37' $__tipc_word")
        [[ $__tipc_kept == *$'\37'"$__tipc_field"$'\37'* ]] && continue
        __tipc_matches=$(IFS=; builtin set +f; builtin printf '\37%s' $__tipc_field)
        __tipc_add "glob=$__tipc_field$__tipc_matches"
    done
}

# A redirection that fails would keep its command from being noted.
__tipc_clear_way() { # OPERATOR PATH
    local folder=.
    [[ $2 == /dev/* ]] && return
    [[ $2 == ?*/* ]] && folder=${2%/*}
    if [[ -e /.tipc/events/started && ! -e $2 ]]; then
        [[ -d $folder ]] || __tipc_real mkdir -p -- "$folder" 2>/dev/null
        [[ $1 == '<' && $__tipc_announced ]] && { : >"$2"; } 2>/dev/null && __tipc_note placeholder "word=$2"
    fi
    [[ $1 == '<' || -w $2 || (! -e $2 && -w $folder) ]] || __tipc_note unwritable "word=$2"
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
        __tipc_note test "status=$?" "word=$__tipc_operator" "word=$__tipc_fields"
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

# Bash copies a function at each call, so this one is small, and settles the most common commands itself.
__tipc_before() { # the script's own arguments, and then its $_
    local - __tipc_options=$-
    builtin set +eux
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

__tipc_is_assignment() { # and plainly no more than that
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
    __tipc_background=$!
    # Waiting keeps the events in order. A process substitution sets $! too, but is no job.
    builtin wait %+ 2>/dev/null
    (($? == 127)) || __tipc_note background "pid=$!"
}

__tipc_see() {
    local __tipc_rest=$BASH_COMMAND __tipc_word __tipc_fields __tipc_name=
    builtin set -f +o noclobber
    ((${#FUNCNAME[@]} < 100)) || { __tipc_note unsupported "text=functions that call each other 100 deep"; exit 1; }
    case $BASH_COMMAND in
    for\ *) __tipc_see_for ;;
    \(\(* | \[\ * | \[\[\ * | test\ * | case\ *) __tipc_see_test "$@" ;;
    break\ [2-9] | continue\ [2-9]) __tipc_drop $((${BASH_COMMAND#* } - 1)) ;;
    return | return\ *) while ((${#__tipc_loops[@]} && __tipc_depths[-1] >= ${#FUNCNAME[@]} - 1)); do __tipc_drop 1; done ;;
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
    ((__tipc_turns[-1]++)) || [[ ${BASH_COMMAND//[\[\$]\*} != *\** ]] || __tipc_note listing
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
            [[ $__tipc_word == *=\(* && ${__tipc_word//[\[\$]\*} == *\** ]] && __tipc_note listing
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
    source | .) __tipc_next_word && __tipc_expand "$@" && __tipc_note source "word=$__tipc_fields" ;;
    *)
        if [[ $__tipc_name == */* ]] || { [[ ! ${__tipc_builtins[$__tipc_name]} ]] && ! builtin declare -F -- "$__tipc_name" >/dev/null; }; then
            __tipc_announce
        fi
        ;;
    esac
    if [[ ! -c /dev/stdin && $__tipc_announced ]]; then __tipc_stdin=$(__tipc_real readlink /proc/self/fd/0); else __tipc_stdin=; fi
    [[ $__tipc_announced || $__tipc_rest == *\>* ]] && __tipc_scan_arguments "$@"
}

__tipc_announce() {
    __tipc_note announce "word=$__tipc_name" "text=$BASH_COMMAND"
    __tipc_announced=$__tipc_event
    # Bash looks for no handler where a name has a slash, but a function may have that name.
    [[ $__tipc_name == */* ]] || return
    if [[ $__tipc_name == *[!A-Za-z0-9_./+,@%:-]* ]]; then
        __tipc_note unsupported "text=a program with the path '$__tipc_name'"
        exit 1
    fi
    builtin eval "function $__tipc_name { (__tipc_run $__tipc_name \"\$@\"); }"
}

# Bash says nothing when a loop ends, so its keywords do. `&& :` hands $? on without tripping `set -e`.
builtin shopt -s expand_aliases
builtin alias for='{ __tipc_enter && :; for' select='{ __tipc_enter && :; select' done='done; __tipc_leave && :; }'
builtin alias while='{ __tipc_enter && :; while __tipc_turn && :;' until='{ __tipc_enter && :; until __tipc_turn && :;'
builtin set -T
builtin trap '[[ ${BASH_SOURCE-} == /.tipc/* ]] || __tipc_before "$@" "$_" || : "$_"' DEBUG
