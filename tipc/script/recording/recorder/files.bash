# Runs the real tools, and creates the files and folders that a program would have made, so the script can go on.

__tipc_real() {
    local PATH=$__tipc_path EXECIGNORE= BASH_ENV=
    # readlink runs for every command, and loading a locale would take most of its time.
    if [[ $1 == readlink ]]; then local -x LC_ALL=C; fi
    builtin command -- "$@"
}

__tipc_mktemp() {
    local path number=1
    path=$(__tipc_real mktemp -u "$@") || return
    local suffix=${path##*/}
    [[ $* == *X.* || $* == *--suffix* ]] && suffix=.${suffix##*.} || suffix=
    [[ $path == */* ]] && path=${path%/*} || path=.
    while [[ -e "$__tipc_home/events/temporary$number" ]]; do ((++number)); done
    : >"$__tipc_home/events/temporary$number"
    path+=/tmp.$__tipc_nonce$number$suffix
    if [[ " $*" == *\ -d* || " $*" == *\ --directory* ]]; then __tipc_real mkdir "$path"; else : >"$path"; fi || return
    __tipc_add "printed=$path"
    builtin echo "$path"
}

# Wraps cd, pushd and popd. A missing folder is created, since a program may have been meant to make it. That cd may
# fail in the real run, so __tipc_cds keeps the last certain folder and every cd since, for the job to repeat.
__tipc_move() {
    local from=$PWD target=${*: -1} unsure=$__tipc_cds
    if [[ $# -gt 1 && $target != [-+]* && ! -d $target && -e "$__tipc_home/events/started" ]]; then
        __tipc_real mkdir -p -- "$target" || :
        unsure=${unsure:-$from}
    elif [[ $# == 1 || $target == [-+/]* ]]; then
        unsure=
    fi
    [[ $unsure ]] || __tipc_note folder "word=$target"
    builtin "$@" || return
    __tipc_cds=${unsure:+$unsure$'\37'$target}
}

# Makes a redirection succeed, because bash would otherwise drop its command before it is recorded.
__tipc_clear_way() { # OPERATOR PATH
    local folder=.
    [[ $2 == /dev/* ]] && return
    [[ $2 == ?*/* ]] && folder=${2%/*}
    if [[ -e "$__tipc_home/events/started" && ! -e $2 ]]; then
        [[ -d $folder ]] || __tipc_real mkdir -p -- "$folder" 2>/dev/null
        [[ $1 == '<' && $__tipc_announced ]] && { : >"$2"; } 2>/dev/null && __tipc_note placeholder "word=$2"
    fi
    [[ $1 == '<' || -w $2 || (! -e $2 && -w $folder) ]] || __tipc_note unwritable "word=$2"
}

cd() { __tipc_move cd "$@"; }
pushd() { __tipc_move pushd "$@"; }
popd() { __tipc_move popd "$@"; }
