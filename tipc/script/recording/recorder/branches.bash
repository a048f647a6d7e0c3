# Follows xargs and GNU parallel. Each command that they start is a loop iteration, in its own background process.

__tipc_refuse() { # WHAT [LINE]
    __tipc_note unsupported "text=$1" "line=${2-}"
    exit 1
}

__tipc_begin_branches() {
    __tipc_note shell "announced=$__tipc_announced"
    __tipc_announced= __tipc_text= __tipc_stdin= __tipc_branches=()
}

__tipc_branch() { # COMMAND...
    { __tipc_pids+=" $BASHPID" && __tipc_note background "pid=$BASHPID" && "$@"; } </dev/null &
    __tipc_branches+=("$!")
    builtin wait "$!"
}

__tipc_item() { # WIDTH COMMAND...
    ((++__tipc_turns[-1]))
    if [[ $1 == 1 ]]; then ("${@:2}") </dev/null; else __tipc_branch "${@:2}"; fi
    __tipc_end_job $? || __tipc_failed=1
}

__tipc_end_job() {
    __tipc_note ended "status=$1" job=1
    return "$1"
}

__tipc_join() { # PID...
    (($# == 0)) || __tipc_note_command idle wait "$@" </dev/null
}

# The real xargs splits the input, and prints the commands that it would have started.
__tipc_xargs() {
    local __tipc_all=("$@") __tipc_given=() __tipc_width=1 __tipc_file= __tipc_failed=0 __tipc_word __tipc_words=()
    local __tipc_mark=
    while [[ $1 == -* ]]; do
        case $1 in
        --) shift && break ;;
        -P | --max-procs) __tipc_width=$2 && shift ;;
        -P* | --max-procs=*) __tipc_width=${1##*[P=]} ;;
        -a | --arg-file) __tipc_file=$2 && shift ;;
        -a* | --arg-file=*) __tipc_file=${1#@(-a|--arg-file=)} ;;
        -+([0rtx])?*) builtin set -- "" "${1::2}" "-${1:2}" "${@:2}" ;;
        -I) __tipc_mark=$2 && shift ;;
        -i | --replace) __tipc_mark={} ;;
        -[Ii]* | --replace=*) __tipc_mark=${1#@(-[Ii]|--replace=)} ;;
        -[dELns] | --delimiter | --max-args | --max-chars) __tipc_given+=("$1" "$2") && shift ;;
        --process-slot-var* | -p | --interactive) __tipc_refuse "\`xargs $1\`" ;;
        *) __tipc_given+=("$1") ;;
        esac
        shift
    done
    __tipc_word=${1##*/}
    # The input is often a program's output, which a recording lacks, so the whole pipeline is kept for the real run.
    if [[ ${__tipc_kinds[${__tipc_word:-echo}]} || $1 == sudo || " ${*:2:2} " == *\ @(rm|rmi|stop|kill)\ * ]]; then
        __tipc_program xargs "${__tipc_all[@]}"
        return
    fi
    __tipc_begin_branches
    # The script's placeholder for -I, such as %, would be replaced in printf's format too.
    [[ $__tipc_mark ]] && __tipc_given+=(-I $'\35') && builtin set -- "${@//"$__tipc_mark"/$'\35'}"
    __tipc_word=$__tipc_home/events/commands$BASHPID
    __tipc_read_items "$__tipc_file" | __tipc_real xargs "${__tipc_given[@]}" printf '%s\0' $'\36' "$@" >"$__tipc_word" ||
        __tipc_refuse "an \`xargs\` that fails"
    builtin mapfile -d '' __tipc_all <"$__tipc_word"
    __tipc_enter
    for __tipc_word in "${__tipc_all[@]:1}" $'\36'; do
        [[ $__tipc_word != $'\36' ]] && __tipc_words+=("$__tipc_word") && continue
        ((${#__tipc_words[@]})) && __tipc_item "$__tipc_width" __tipc_dispatch "${__tipc_words[@]}"
        __tipc_words=()
    done
    __tipc_drop 1
    __tipc_join "${__tipc_branches[@]}"
    return $((__tipc_failed ? 123 : 0))
}

# Reads the items through the recorder, which must notice if a program was meant to write their file.
__tipc_read_items() { # [FILE]
    if [[ ${1:--} != - ]]; then
        __tipc_tool cat "$1" </dev/null
    else
        __tipc_note_reading
        __tipc_real cat
    fi
}

__tipc_parallel() {
    local __tipc_width=0 __tipc_files=() __tipc_separator= __tipc_link= __tipc_quote= __tipc_bare= __tipc_brace={}
    local __tipc_command= __tipc_rows=() __tipc_row __tipc_failed=0
    while [[ $1 == -* ]]; do
        case $1 in
        --) shift && break ;;
        --*=*) builtin set -- "" "${1%%=*}" "${1#*=}" "${@:2}" ;;
        -[jPnNaCI]?*) builtin set -- "" "${1::2}" "${1:2}" "${@:2}" ;;
        -[jP] | --jobs | --max-procs) __tipc_width=$2 && shift ;;
        -a | --arg-file) __tipc_files+=(:::: "$2") && shift ;;
        -C | --colsep | --col-sep) __tipc_separator=$2 && shift ;;
        -I) __tipc_brace=$2 && shift ;;
        -[nN] | --max-args) [[ $2 == [01] ]] || __tipc_refuse "\`parallel $1 $2\`"; __tipc_bare=${2#1} && shift ;;
        --link | --xapply) __tipc_link=1 ;;
        -q | --quote) __tipc_quote=1 ;;
        --timeout) [[ $2 == *% ]] || __tipc_timeout+=" $2"; shift ;;
        --halt | --halt-on-error | --joblog | --delay | --retries | --env | --load | --memfree | --nice | --tagstring | --tmpdir) shift ;;
        -+([kuvtr]) | --bar | --eta | --progress | --will-cite | --no-notice | --gnu | --keep-order | --ungroup | --group) ;;
        --lb | --line-buffer | --linebuffer | --tag | --verbose | --no-run-if-empty | --shuf | --resume | --resume-failed) ;;
        --version | --citation | --dry-run | --dryrun) __tipc_begin_branches && return ;;
        *) __tipc_refuse "\`parallel $1\`" ;;
        esac
        shift
    done
    while [[ $# != 0 && $1 != :::?(:)?(+) ]]; do
        [[ $__tipc_quote && $1 != \{*\} ]] && __tipc_command+=" ${1@Q}" || __tipc_command+=" $1"
        shift
    done
    [[ $__tipc_command == *'{='* ]] && __tipc_refuse "the Perl code in this \`parallel\`"
    [[ $__tipc_quote && $__tipc_command == *\'*([!\ ])\{* ]] && __tipc_refuse "\`parallel -q\` with a {} inside a word"
    __tipc_begin_branches
    ((${#__tipc_files[@]} + $#)) || builtin set -- :::: -
    __tipc_combine "${__tipc_files[@]}" "$@"
    __tipc_enter
    for __tipc_row in "${__tipc_rows[@]}"; do
        __tipc_fill_in
        __tipc_item "$__tipc_width" __tipc_shell -c "$__tipc_row"
    done
    __tipc_drop 1
    __tipc_join "${__tipc_branches[@]}"
    return "$__tipc_failed"
}

# Gives __tipc_rows each combination of the lists that follow ::: and ::::, with a \37 after each value.
__tipc_combine() {
    local mark values=() joined=() groups=() index row value
    while (($#)); do
        [[ $1 == :::?(:)?(+) ]] && mark=$1 && shift
        values=()
        if [[ $mark == ::::* ]]; then
            value=$(__tipc_read_items "$1") || [[ -e "$__tipc_home/events/started" ]] || __tipc_refuse "a list that is missing, $1"
            shift
        else
            value=
            while [[ $# != 0 && $1 != :::?(:)?(+) ]]; do value+=$'\n'$1 && shift; done
            value=${value#?}
        fi
        [[ $value ]] && builtin mapfile -t values <<<"$value"
        if [[ ${#groups[@]} != 0 && ($mark == *+ || $__tipc_link) ]]; then
            builtin mapfile -t joined <<<"${groups[-1]}"
            ((${#joined[@]} == ${#values[@]})) || __tipc_refuse "linked lists of different lengths"
            for index in "${!values[@]}"; do values[index]=${joined[index]}${values[index]}; done
            builtin unset 'groups[-1]'
        fi
        ((${#values[@]})) || return
        builtin printf -v value '%s\37\n' "${values[@]}"
        groups+=("${value%?}")
    done
    __tipc_rows=('')
    for value in "${groups[@]}"; do
        builtin mapfile -t values <<<"$value"
        joined=()
        for row in "${__tipc_rows[@]}"; do for value in "${values[@]}"; do joined+=("$row$value"); done; done
        __tipc_rows=("${joined[@]}")
    done
}

# Replaces the values in __tipc_row with the command that parallel would run for them.
__tipc_fill_in() {
    local rest=${__tipc_command//"$__tipc_brace"/{\}} text= values=() chosen value token is_used=$__tipc_bare
    local number=$((__tipc_turns[-1] + 1)) separator=${__tipc_separator/#\\t/$'\t'}
    separator=${separator#\\}
    [[ $separator == ??* || $__tipc_separator == @([\|.+*]|\\[a-su-z]) ]] && __tipc_refuse "\`parallel --colsep $__tipc_separator\`"
    [[ $separator ]] && __tipc_row=${__tipc_row//"$separator"/$'\37'}
    IFS=$'\37' builtin read -ra values <<<"$__tipc_row"
    while [[ $rest == *\{*\}* ]]; do
        text+=${rest%%\{*} rest=${rest#*\{}
        token=${rest%%\}*}
        case $token in
        '#') text+=$number ;;
        %)
            [[ $__tipc_width == [1-9]*([0-9]) ]] || __tipc_refuse "{%} without a number of jobs"
            text+=$(((number - 1) % __tipc_width + 1))
            ;;
        ?(?(-)+([0-9]))?(.|/|//|/.))
            value=${token%%[./]*} chosen=("${values[@]}") is_used=1
            [[ ${value#0} ]] && chosen=("${values[@]:value > 0 ? value - 1 : value:1}")
            ((${#chosen[@]})) || text+=' '
            for value in "${chosen[@]}"; do
                case $token in
                *//) [[ $value == */* ]] && value=${value%/*} || value=. ;;
                */*) value=${value##*/} ;;&
                *.) [[ ${value##*/} == *.* ]] && value=${value%.*} ;;
                esac
                # If the value is the command itself, it is shell code and must not be quoted.
                [[ $text != ?(\ ) && $value != +([A-Za-z0-9_./+-]) ]] && value=${value@Q}
                text+="$value "
            done
            text=${text% }
            ;;
        *) text+={ && continue ;;
        esac
        rest=${rest#*\}}
    done
    text+=$rest
    [[ $is_used ]] || for value in "${values[@]}"; do [[ $__tipc_command ]] && text+=" ${value@Q}" || text+=" $value"; done
    __tipc_row=$text
}
