# The part of `wperf collect` that runs on the target, in any POSIX shell with setsid and /proc.
#
# $wperf_run is the run's folder. Its out/ is what gets pulled, and its state/ has, for each job:
#   JOB.sh      what it runs                  JOB.json    its description, for the results
#   JOB.group   its process group             JOB.pid     its process
#   JOB.ready   perf has enabled its events   JOB.status  "STATUS START END", once it has ended
#   JOB.interrupted
# It also has `reserve`, whose room is given up when the disk is full.
# A job is a command's number, or `workload`. Every name begins with wperf_, so that no variable of
# the workload's environment is changed.

wperf_state=$wperf_run/state

wperf_pause() { sleep 0.01 2>/dev/null || sleep 1; }

# Adds the line $2 to the state's file $1.
wperf_append() {
    printf '%s\n' "$2" 2>/dev/null >>"$wperf_state/$1" && return
    rm -f "$wperf_state/reserve"
    printf '%s\n' "$2" >>"$wperf_state/$1"
}

# Starts job $1 in the folder $2. The second setsid has to fork, which detaches the job without the
# `&` that would make it ignore SIGINT. Descriptor 3 lets it tell the host of its end.
wperf_launch() {
    wperf_heartbeat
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
    wperf_append "$1.status" "$wperf_status $wperf_start $wperf_end"
    echo wperf:job-exit >&3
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
    # A command that saw the workload end first would take the run for a whole one.
    wperf_is_running workload && wperf_pause
    wperf_interrupt workload TERM
    wperf_count_ticks
}

# Sets $wperf_ticks to the CPU time of the jobs in $wperf_jobs in hundredths of a second. For an
# app, a child of simpleperf does the work.
wperf_count_ticks() {
    wperf_ticks=0
    for wperf_job in $wperf_jobs; do
        [ "$wperf_job" != workload ] && read -r wperf_pid <"$wperf_state/$wperf_job.pid" || continue
        for wperf_pid in $wperf_pid $(pgrep -P "$wperf_pid" -f ' --in-app '); do
            read -r wperf_stat <"/proc/$wperf_pid/stat" || continue
            set -- ${wperf_stat##*") "}
            wperf_ticks=$((wperf_ticks + ${12} + ${13} + ${14} + ${15}))
        done
    done
} 2>/dev/null

# Whether the commands have used 2% of a core in the $1 seconds since the last count, or one has
# ended. Unwinding or compressing a large recording can take a small board many minutes.
wperf_is_busy() {
    wperf_before=$wperf_ticks
    wperf_find_running
    wperf_count_ticks
    [ "$wperf_ticks" -lt "$wperf_before" ] || [ $((wperf_ticks - wperf_before)) -ge $(($1 * 2)) ]
}

# Kills the process of job $1. Its leader lives to note that, and kills the rest.
wperf_kill() {
    wperf_is_running "$1" && read -r wperf_pid <"$wperf_state/$1.pid" && kill -KILL "$wperf_pid"
} 2>/dev/null

wperf_catches_interrupt() { grep -q '^SigCgt:.*[2367abef]$' "/proc/$1/status"; }

# Prints "ended", "ready", or "PID STATE EVENTS" for job $1, where STATE is the kernel's letter.
# EVENTS is 0 unless $2 is `events`, or is `handler` and the job catches SIGINT.
wperf_probe() {
    if ! wperf_is_running "$1"; then
        echo ended
    elif [ -e "$wperf_state/$1.ready" ]; then
        echo ready
    elif read -r wperf_pid <"$wperf_state/$1.pid" && read -r wperf_stat <"/proc/$wperf_pid/stat"; then
        wperf_stat=${wperf_stat##*") "} wperf_events=0
        if [ "$2" ] && [ ! -r "/proc/$wperf_pid/fd" ]; then
            # A perf with file capabilities hides its descriptors.
            wperf_catches_interrupt "$wperf_pid" && wperf_events=1
        elif [ "$2" = events ] || { [ "$2" ] && wperf_catches_interrupt "$wperf_pid"; }; then
            wperf_events=$(ls -l "/proc/$wperf_pid/fd/" | grep -c 'perf_event]')
        fi
        echo "$wperf_pid ${wperf_stat%% *} $wperf_events"
    fi
} 2>/dev/null

# Prints "ready" once simpleperf's job $1 measures the app $2, or waits for it to start. Without
# root that is done by a child, which runs as the app's user.
wperf_probe_app() {
    wperf_is_running "$1" || { echo ended; return; }
    read -r wperf_pid <"$wperf_state/$1.pid" || return
    [ "$(id -u)" = 0 ] || wperf_pid=$(pgrep -P "$wperf_pid" -f ' --in-app ') || return
    if wperf_catches_interrupt "$wperf_pid" || ! pidof "$2" >/dev/null; then echo ready; fi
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

# Ends everything with no host to ask: the workload gets 5 seconds, and the commands $1 idle ones.
wperf_shut_down() {
    trap '' HUP PIPE TERM
    [ -d "$wperf_state" ] || return 0
    # A job that is only just starting checks for this.
    true >"$wperf_state/closed"
    wperf_interrupt_all
    wperf_waited=0
    while wperf_find_running && [ $((wperf_waited += 1)) -le $(($1 + 5)) ]; do
        [ "$wperf_waited" -le 5 ] || wperf_kill workload
        [ "$wperf_waited" -eq "$1" ] && wperf_is_busy "$1" && wperf_waited=0
        [ "$wperf_waited" -le "$1" ] || for wperf_job in $wperf_jobs; do wperf_kill "$wperf_job"; done
        sleep 1
    done
}

wperf_heartbeat() { echo 2>/dev/null >"$wperf_state/heartbeat"; }

# Shuts down when the connection closes, or when there has been no heartbeat for $1 seconds.
wperf_start_watchdog() {
    wperf_grace=$(($1 * 4))
    printf '%65536s' '' 2>/dev/null >"$wperf_state/reserve"
    setsid sh -c 'wperf_run=$1; . "$1/state/agent.sh"; wperf_watchdog "$2" "$3"' \
        sh "$wperf_run" $$ "$1" >/dev/null 2>&1 &
    wperf_watchdog_pid=$!
    trap 'wperf_shut_down "$wperf_grace"; wperf_stop_watchdog' EXIT
    trap exit HUP PIPE TERM
}

wperf_stop_watchdog() {
    trap - EXIT
    [ -z "$wperf_watchdog_pid" ] || kill -KILL "-$wperf_watchdog_pid" || kill -KILL "$wperf_watchdog_pid"
} 2>/dev/null

# Watches for the shell $1. Heartbeats wait behind a long transfer, when no job is running.
wperf_watchdog() {
    while kill -0 "$1" && { [ -s "$wperf_state/heartbeat" ] || ! wperf_find_running; }; do
        true >"$wperf_state/heartbeat" || break
        sleep "$2"
    done
    wperf_shut_down $(($2 * 4))
    [ "/proc/$1/exe" -ef "/proc/$$/exe" ] && kill -HUP "$1"
}
