# Follows sbatch and srun, to record the commands that they would run.

# Puts the options into __tipc_job by their long names, and their number into __tipc_taken.
__tipc_slurm_options() {
    local count=$# name value
    local -A long=([a]=array [c]=cpus-per-task [D]=chdir [d]=dependency [G]=gpus [J]=job-name [N]=nodes [n]=ntasks)
    long+=([A]=account [H]=hold [o]=output [p]=partition [W]=wait)
    while [[ $1 == -?* ]]; do
        value=1
        case $1 in
        --) shift && break ;;
        --*=*) name=${1%%=*} name=${name#--} value=${1#*=} ;;
        --@(wait|parsable|exclusive|exact|overlap|overcommit|oversubscribe|requeue|no-requeue|no-kill|hold|quiet|verbose|contiguous) | \
            --@(test-only|get-user-env|nice|spread-job|use-min-nodes|unbuffered|label|pty|kill-on-bad-exit|preserve-env|multi-prog) | \
            --@(container-mount-home|no-container-mount-home|container-remap-root|container-writable|x11|propagate|ignore-pbs))
            name=${1#--}
            ;;
        --*) name=${1#--} value=$2 && shift ;;
        -[WHkOQsvulKE]*) name=${long[${1:1:1}]-$1} ;;
        -?) name=${long[${1:1}]-$1} value=$2 && shift ;;
        *) name=${long[${1:1:1}]-$1} value=${1:2} ;;
        esac
        __tipc_job[${name/#depend?(ency)/dependency}]=$value __tipc_lines[$name]=$__tipc_line
        shift
    done
    __tipc_taken=$((count - $#))
}

# Reads the #SBATCH lines as Slurm does: up to the first command, and without expanding anything.
__tipc_read_directives() {
    local line words __tipc_line=0
    while IFS= builtin read -r line || [[ $line ]]; do
        ((++__tipc_line))
        [[ $line == *([[:space:]])?(\#*) ]] || break
        [[ $line == '#SBATCH'[[:space:]]* ]] || continue
        line=${line#'#SBATCH'} line=${line%%[[:space:]]\#*}
        if [[ $line == *[\"\']* ]]; then
            builtin mapfile -t words < <(__tipc_real xargs printf '%s\n' <<<"$line")
        else
            builtin read -ra words <<<"$line"
        fi
        [[ $words == @(hetjob|packjob) ]] && __tipc_refuse "a job of several parts" "$__tipc_line"
        __tipc_slurm_options "${words[@]}"
    done
}

__tipc_allocate() {
    local __tipc_name __tipc_cards
    [[ ${__tipc_job[nodes]:-1} == 1?(-*) ]] || __tipc_refuse "a job on several nodes" "${__tipc_lines[nodes]}"
    for __tipc_name in multi-prog container container-image hold test-only export-file; do
        [[ ${__tipc_job[$__tipc_name]} ]] && __tipc_refuse "Slurm's --$__tipc_name" "${__tipc_lines[$__tipc_name]}"
    done
    __tipc_tasks=${__tipc_job[ntasks]:-${__tipc_job[ntasks-per-node]:-${__tipc_job[tasks-per-node]:-${__tipc_tasks:-1}}}}
    __tipc_cards=${__tipc_job[gpus]:-${__tipc_job[gpus-per-node]:-${__tipc_job[gpus-per-task]}}}
    if [[ ! $__tipc_cards && ,${__tipc_job[gres]} == *,gpu* ]]; then
        __tipc_cards=,${__tipc_job[gres]} __tipc_cards=${__tipc_cards#*,gpu} __tipc_cards=x${__tipc_cards%%,*}
    fi
    if [[ $__tipc_cards ]]; then
        [[ ${__tipc_cards##*:} == +([0-9]) ]] && __tipc_gpus=$((10#${__tipc_cards##*:})) || __tipc_gpus=1
        [[ $__tipc_cards == "${__tipc_job[gpus-per-task]}" && ! ${__tipc_job[gpus]}${__tipc_job[gpus-per-node]} ]] &&
            __tipc_gpus=$((__tipc_gpus * __tipc_tasks))
        builtin export SLURM_GPUS{,_ON_NODE,_PER_NODE}="$__tipc_gpus"
    fi
    [[ ${__tipc_job[cpus-per-task]} ]] && builtin export SLURM_CPUS_{PER_TASK,ON_NODE}="${__tipc_job[cpus-per-task]}"
    builtin export __tipc_gpus __tipc_tasks SLURM_NTASKS{,_PER_NODE}="$__tipc_tasks" SLURM_{NNODES,JOB_NUM_NODES}=1 \
        SLURM_{PROCID,LOCALID,NODEID}=0 SLURM_{JOB_,}NODELIST=localhost SLURMD_NODENAME=localhost
}

__tipc_begin_job() { # NAME
    local __tipc_number=1000 __tipc_cards=
    [[ -e "$__tipc_home/events/jobs" ]] && builtin read -r __tipc_number <"$__tipc_home/events/jobs"
    builtin echo $((__tipc_number + 1)) >"$__tipc_home/events/jobs"
    builtin export SLURM_{JOB_ID,JOBID}="$__tipc_job_prefix$__tipc_number" SLURM_SUBMIT_DIR="$PWD" \
        SLURM_JOB_NAME="${__tipc_job[job-name]:-${1##*/}}" SLURM_JOB_PARTITION="${__tipc_job[partition]}" \
        SLURM_JOB_ACCOUNT="${__tipc_job[account]}" SLURM_CPUS_ON_NODE=1 SLURM_SUBMIT_HOST=localhost
    __tipc_gpus= __tipc_tasks=
    __tipc_allocate
    for ((__tipc_number = 0; __tipc_number < __tipc_gpus && __tipc_number < 64; ++__tipc_number)); do __tipc_cards+=,$__tipc_number; done
    [[ ! $__tipc_cards ]] || builtin export {CUDA_VISIBLE_DEVICES,SLURM_JOB_GPUS}="${__tipc_cards#,}"
}

__tipc_take_surroundings() {
    local __tipc_items __tipc_item
    IFS=, builtin read -ra __tipc_items <<<"${__tipc_job[export]:-ALL}"
    [[ ,${__tipc_job[export]:-ALL}, == *,@(ALL|all),* ]] || for __tipc_item in "${!__tipc_assigned[@]}"; do
        [[ $__tipc_item == @(PATH|HOME|SLURM_*) ]] || builtin export -n "$__tipc_item"
    done
    for __tipc_item in "${__tipc_items[@]}"; do
        [[ $__tipc_item == @(ALL|all|NONE|NIL|) ]] || builtin export "$__tipc_item" || __tipc_refuse "--export=${__tipc_job[export]}"
    done
    [[ ! ${__tipc_job[chdir]} ]] || cd "${__tipc_job[chdir]}" ||
        __tipc_refuse "a job in ${__tipc_job[chdir]}, which is missing" "${__tipc_lines[chdir]}"
}

__tipc_list_tasks() {
    local parts part range step index
    IFS=, builtin read -ra parts <<<"${__tipc_job[array]%\%*}"
    for part in "${parts[@]}"; do
        [[ $part == +([0-9])?(-+([0-9])?(:[1-9]*([0-9]))) ]] || __tipc_refuse "--array=${__tipc_job[array]}" "${__tipc_lines[array]}"
        range=${part%:*} step=1
        [[ $part == *:* ]] && step=${part#*:}
        for ((index = 10#${range%-*}; index <= 10#${range#*-}; index += step)); do
            __tipc_indexes[index]=$index
            ((${#__tipc_indexes[@]} <= 5000)) || __tipc_refuse "an array of over 5,000 tasks" "${__tipc_lines[array]}"
        done
    done
    ((${#__tipc_indexes[@]})) || __tipc_refuse "--array=${__tipc_job[array]}" "${__tipc_lines[array]}"
    __tipc_indexes=("${__tipc_indexes[@]}")
    builtin export SLURM_ARRAY_JOB_ID="$SLURM_JOB_ID" SLURM_ARRAY_TASK_COUNT=${#__tipc_indexes[@]} SLURM_ARRAY_TASK_STEP=$step \
        SLURM_ARRAY_TASK_MIN=${__tipc_indexes[0]} SLURM_ARRAY_TASK_MAX=${__tipc_indexes[-1]}
}

__tipc_run_tasks() { # BASH'S ARGUMENT...
    local __tipc_indexes=() __tipc_index
    if [[ ! ${__tipc_job[array]} ]]; then
        __tipc_branch __tipc_task "$@"
        __tipc_end_job $? || __tipc_failed=1
        return
    fi
    __tipc_list_tasks
    __tipc_enter
    for __tipc_index in "${__tipc_indexes[@]}"; do
        builtin export SLURM_ARRAY_TASK_ID=$__tipc_index
        __tipc_values[-1]=SLURM_ARRAY_TASK_ID=$__tipc_index
        __tipc_item 0 __tipc_task "$@"
    done
    __tipc_drop 1
}

# The output goes to tipc's own log, unless the script waits for the job and so may read it.
__tipc_task() {
    local __tipc_log=${__tipc_job[output]//%x/$SLURM_JOB_NAME}
    __tipc_log=${__tipc_log//%a/$SLURM_ARRAY_TASK_ID}
    if [[ ${__tipc_job[wait]} && $__tipc_log && $__tipc_log != *%* ]]; then
        __tipc_shell "$@" >"$__tipc_log" 2>&1
    else
        __tipc_shell "$@" >&199 2>&1
    fi
}

__tipc_await_dependencies() {
    local parts part id pids
    IFS=, builtin read -ra parts <<<"${__tipc_job[dependency]}"
    for part in "${parts[@]}"; do
        [[ $part == after@(ok|any|corr)+(:+([0-9])) ]] || __tipc_refuse "--dependency=$part" "${__tipc_lines[dependency]}"
        part=${part#*:}
        for id in ${part//:/ }; do
            builtin read -ra pids <"$__tipc_home/events/job$id" || __tipc_refuse "a job that waits for one which the script did not submit"
            __tipc_awaited+=("${pids[@]}")
        done
    done
}

__tipc_sbatch() {
    local -A __tipc_job=() __tipc_lines=()
    local __tipc_taken __tipc_line= __tipc_given=("$@") __tipc_file __tipc_source __tipc_failed=0 __tipc_awaited=() __tipc_flags=
    __tipc_slurm_options "$@"
    shift "$__tipc_taken"
    __tipc_begin_branches
    if [[ ${__tipc_job[wrap]} ]]; then
        __tipc_source=${__tipc_job[wrap]}
    elif [[ -f $1 ]]; then
        { __tipc_note_reading; IFS= builtin read -rd '' __tipc_source; } <"$1"
    else
        __tipc_source=$(__tipc_read_items "$1") || __tipc_refuse "the job script $1, which is missing"
    fi
    [[ $__tipc_source ]] || __tipc_refuse "a job with no script"
    __tipc_read_directives <<<"$__tipc_source"
    __tipc_slurm_options "${__tipc_given[@]}"
    __tipc_lines=()
    case ${__tipc_source%%$'\n'*} in
    '#!'*[/\ ]?(ba|da)sh?( *)) [[ ${__tipc_source%%$'\n'*} == *sh\ -*([a-z])e* ]] && __tipc_flags=-e ;;
    '#!'*) __tipc_refuse "a job script that is not for bash" ;;
    esac
    __tipc_file=$1
    if [[ ! -f $1 || $1 == /dev/* ]]; then
        __tipc_find_place
        # The leading /. keeps the job script from counting as one of the recorder's files.
        __tipc_file=/.$__tipc_home/events/script-${__tipc_place//[!A-Za-z0-9]/-}
        builtin printf '%s\n' "$__tipc_source" >"$__tipc_file"
    elif [[ ${__tipc_job[chdir]} && $1 != /* ]]; then
        __tipc_file=$PWD/$1
    fi
    __tipc_note submitted "word=$__tipc_file" "source=$__tipc_source"
    __tipc_await_dependencies
    __tipc_join "${__tipc_awaited[@]}"
    builtin unset "${!SLURM_@}"
    __tipc_begin_job "$__tipc_file"
    __tipc_take_surroundings
    __tipc_run_tasks $__tipc_flags "$__tipc_file" "${@:2}"
    builtin echo "${__tipc_branches[@]}" >"$__tipc_home/events/job$SLURM_JOB_ID"
    [[ ${__tipc_job[parsable]} ]] || builtin printf 'Submitted batch job '
    builtin echo "$SLURM_JOB_ID"
    [[ ${__tipc_job[wait]} ]] || return 0
    __tipc_join "${__tipc_branches[@]}"
    return "$__tipc_failed"
}

__tipc_srun() {
    local -A __tipc_job=() __tipc_lines=()
    local __tipc_taken __tipc_line=
    __tipc_slurm_options "$@"
    shift "$__tipc_taken"
    __tipc_allocate
    [[ $__tipc_tasks == 1 ]] || __tipc_refuse "an \`srun\` of $__tipc_tasks tasks"
    [[ ${__tipc_job[dependency]} ]] && __tipc_refuse "\`srun --dependency\`"
    __tipc_take_surroundings
    if [[ ${__tipc_job[output]} && ${__tipc_job[output]} != *%* ]]; then
        __tipc_text+=' >' __tipc_dispatch "$@" >"${__tipc_job[output]}" 2>&1
    else
        __tipc_dispatch "$@"
    fi
}

# The script that is being recorded may be a job script itself. An array runs once for each task, and then ends.
__tipc_see_own_directives() { # SCRIPT ARGUMENT...
    local -A __tipc_job=() __tipc_lines=()
    local - __tipc_taken __tipc_branches=() __tipc_failed=0
    builtin set +eu
    : "${SLURM_SUBMIT_DIR:=$PWD} ${PBS_O_WORKDIR:=$PWD}"
    __tipc_read_directives <"$1"
    [[ $SBATCH_ARRAY_INX ]] && __tipc_job[array]=$SBATCH_ARRAY_INX
    ((${#__tipc_job[@]})) || return 0
    __tipc_begin_job "$1"
    __tipc_job[wait]=
    [[ ${__tipc_job[chdir]} && $1 != /* ]] && builtin set -- "$PWD/$1" "${@:2}"
    __tipc_take_surroundings
    [[ ${__tipc_job[array]}${__tipc_job[chdir]} ]] || return 0
    __tipc_run_tasks "$@"
    exit 0
}
