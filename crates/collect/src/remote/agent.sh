# The part of `wperf collect` that runs on the target, in any POSIX shell with setsid and /proc.
#
# $wperf_run is the run's folder. Its out/ is what gets pulled, and its state/ has, for each job:
#   JOB.sh      what it runs                  JOB.json    its description, for the results
#   JOB.group   its process group             JOB.pid     its process
#   JOB.ready   perf has enabled its events   JOB.status  "STATUS START END", once it has ended
#   JOB.interrupted
# A job is a command's number, or `workload`. Every name begins with wperf_, so that no variable of
# the workload's environment is changed.

wperf_state=$wperf_run/state

wperf_pause() { sleep 0.01 2>/dev/null || sleep 1; }

# Starts job $1 in the folder $2. The second setsid has to fork, which detaches the job without the
# `&` that would make it ignore SIGINT. Descriptor 3 lets it ring the host.
wperf_launch() {
    wperf_beat
    setsid setsid sh -c 'wperf_run=$1; . "$1/state/agent.sh"; wperf_supervise "$2" "$3"' \
        sh "$wperf_run" "$1" "$2" 3>&2 >/dev/null 2>&1 || return
    wperf_tries=3000
    until [ -s "$wperf_state/$1.pid" ] || [ -s "$wperf_state/$1.status" ]; do
        [ $((wperf_tries -= 1)) -gt 0 ] || return
        wperf_pause
    done
}

# Leads the process group of job $1, notes how the job ends, and ends whatever it leaves behind.
wperf_supervise() {
    trap : INT TERM HUP PIPE
    cd "$wperf_state" || exit
    echo $$ >"$1.group"
    if [ -p "$1.control" ]; then
        (echo enable >"$1.control" && read -r wperf_ack <"$1.ack" && : >"$1.ready") 3>&- &
    fi
    read -r wperf_start wperf_rest </proc/uptime
    (cd "$2" && exec sh "$wperf_state/$1.sh" "$wperf_state" "$1") 3>&-
    wperf_status=$?
    read -r wperf_end wperf_rest </proc/uptime
    if [ "$1" = workload ]; then
        [ -s released ] && read -r wperf_start wperf_rest <released
        wperf_interrupt_commands
    fi
    echo "$wperf_status $wperf_start $wperf_end" >"$1.status"
    echo wperf:ring >&3
    kill -KILL 0
}

# Whether job $1 is running; sets $wperf_group. The folder tells its leader from a stranger that
# has been given the same number, after a reboot for one.
wperf_is_running() {
    [ -s "$wperf_state/$1.group" ] && [ ! -s "$wperf_state/$1.status" ] &&
        read -r wperf_group <"$wperf_state/$1.group" &&
        [ "/proc/$wperf_group/cwd" -ef "$wperf_state" ]
}

# Sets $wperf_jobs to the jobs that are running, and fails if there are none.
wperf_find_running() {
    wperf_jobs=
    for wperf_job in "$wperf_state"/*.group; do
        wperf_job=${wperf_job##*/}
        wperf_is_running "${wperf_job%.*}" && wperf_jobs="$wperf_jobs ${wperf_job%.*}"
    done
    [ -n "$wperf_jobs" ]
}

# Sends the signal $2 to all of job $1, unless it has been interrupted already.
wperf_interrupt() {
    wperf_is_running "$1" && [ ! -e "$wperf_state/$1.interrupted" ] || return 0
    echo >"$wperf_state/$1.interrupted"
    kill "-$2" "-$wperf_group"
    kill -CONT "-$wperf_group"
} 2>/dev/null

wperf_interrupt_commands() {
    wperf_find_running
    for wperf_job in $wperf_jobs; do
        [ "$wperf_job" = workload ] || wperf_interrupt "$wperf_job" INT
    done
}

wperf_interrupt_all() {
    wperf_interrupt_commands
    wperf_interrupt workload TERM
}

# Kills the process of job $1. Its leader lives to note that, and kills the rest.
wperf_kill() {
    wperf_is_running "$1" && read -r wperf_pid <"$wperf_state/$1.pid" && kill -KILL "$wperf_pid"
} 2>/dev/null

# Prints "ended", "ready", or "PID STATE EVENTS" for job $1, where STATE is the kernel's letter.
wperf_probe() {
    if ! wperf_is_running "$1"; then
        echo ended
    elif [ -e "$wperf_state/$1.ready" ]; then
        echo ready
    elif read -r wperf_pid <"$wperf_state/$1.pid" && read -r wperf_stat <"/proc/$wperf_pid/stat"; then
        wperf_stat=${wperf_stat##*") "} wperf_events=0
        [ "$2" ] && wperf_events=$(ls -l "/proc/$wperf_pid/fd/" | grep -c 'perf_event]')
        echo "$wperf_pid ${wperf_stat%% *} $wperf_events"
    fi
} 2>/dev/null

wperf_release() {
    read -r wperf_now wperf_rest </proc/uptime && echo "$wperf_now" >"$wperf_state/released"
    wperf_is_running workload && kill -CONT "-$wperf_group"
}

# Prints "JOB INTERRUPTED STATUS START END DESCRIPTION" for each job, with - for what is not known.
wperf_history() {
    for wperf_file in "$wperf_state"/*.json; do
        wperf_job=${wperf_file%.json} wperf_status='- - -' wperf_flag=no
        [ -e "$wperf_job.group" ] || continue
        [ -s "$wperf_job.status" ] && read -r wperf_status <"$wperf_job.status"
        [ -e "$wperf_job.interrupted" ] && wperf_flag=yes
        printf '%s ' "${wperf_job##*/} $wperf_flag $wperf_status" && cat "$wperf_file" || return
    done
}

# Ends everything with no host to ask: the workload gets 5 seconds, and the commands $1.
wperf_halt() {
    trap '' HUP PIPE TERM
    [ -d "$wperf_state" ] || return 0
    # A job that is only just starting checks for this.
    true >"$wperf_state/closed"
    wperf_interrupt_all
    wperf_waited=0
    while wperf_find_running && [ $((wperf_waited += 1)) -le $(($1 + 5)) ]; do
        [ "$wperf_waited" -le 5 ] || wperf_kill workload
        [ "$wperf_waited" -le "$1" ] || for wperf_job in $wperf_jobs; do wperf_kill "$wperf_job"; done
        sleep 1
    done
}

wperf_beat() { echo 2>/dev/null >"$wperf_state/beat"; }

# Halts when the connection closes, or when there has been no beat for $1 seconds.
wperf_guard() {
    wperf_grace=$(($1 * 4))
    setsid sh -c 'wperf_run=$1; . "$1/state/agent.sh"; wperf_watch "$2" "$3"' \
        sh "$wperf_run" $$ "$1" >/dev/null 2>&1 &
    wperf_watcher=$!
    trap 'wperf_halt "$wperf_grace"; wperf_unguard' EXIT
    trap exit HUP PIPE TERM
}

wperf_unguard() {
    trap - EXIT
    [ -z "$wperf_watcher" ] || kill -KILL "-$wperf_watcher" || kill -KILL "$wperf_watcher"
} 2>/dev/null

# Watches for the shell $1. Beats wait behind a long transfer, when no job is running.
wperf_watch() {
    while kill -0 "$1" && { [ -s "$wperf_state/beat" ] || ! wperf_find_running; }; do
        true >"$wperf_state/beat" || break
        sleep "$2"
    done
    wperf_halt $(($2 * 4))
    [ "/proc/$1/exe" -ef "/proc/$$/exe" ] && kill -HUP "$1"
}
