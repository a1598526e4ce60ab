# One page on a histogram. Load style.gp first.
# data   blocks 0 and 2: time or charge, position, clusters; blocks 1 and 3: the sums over position
# texts  heading, rate_label, rate_note, time_label, position_label, charge_label, warning[2]
# flags  spectrum_is_log
# limits time_from, time_to, position_from, position_to, charge_from, charge_to
set palette defined (0 '#440154', 1 '#414487', 2 '#2a788e', 3 '#22a884', 4 '#7ad151', 5 '#fde725')
array top[4]
do for [i=0:3] {
    stats data index i using (column(i % 2 ? 2 : 3)) nooutput
    top[i + 1] = STATS_max > 0 ? STATS_max : 1
}
stats data index 3 using ($2 > 0 ? $2 : top[4]) nooutput
log_floor = STATS_min < top[4] / 25 ? STATS_min / 2 : top[4] / 50

# The step of 1, 2 or 5 times a power of ten at which a panel's labels do not touch one another.
power(k) = (k % 3 == 0 ? 1 : k % 3 == 1 ? 2 : 5) * 10.0**(k / 3)
digits(to, step) = (to < 10 ? 1 : floor(log10(to)) + 1) + (step < 0.99 ? 1 - floor(log10(1.01 * step)) : 0)
has_room(from, to, step) = (to - from) / step * (digits(to, step) + 2) <= 36
step_from(from, to, unit, k) = has_room(from, to, unit * power(k)) ? unit * power(k) : step_from(from, to, unit, k + 1)
step_of(from, to) = step_from(from, to, 10.0**floor(log10((to - from) / 10)), 0)

unset key
set format cb '%.7h'
set format x '%.10h'
set multiplot title heading
separator = strlen(warning[1]) && strlen(warning[2]) ? '; ' : ''
set label 1 warning[1].separator.warning[2] at screen 0.5, character 0.8 center textcolor rgb '#c02020'
do for [side=0:1] {
    set lmargin at screen 0.095 + 0.5 * side
    set rmargin at screen 0.4 + 0.5 * side
    left = side ? charge_from : time_from
    right = side ? charge_to : time_to
    set xrange [left:right]
    set xtics step_of(left, right)
    set xlabel (side ? charge_label : time_label)

    set tmargin at screen 0.9
    set bmargin at screen 0.52
    set title (side ? 'Clusters a bin, summed over time' : 'Clusters a bin, summed over charge')
    set ylabel position_label
    set format y '%.7h'
    set yrange [position_from:position_to]
    set cbrange [0:top[2 * side + 1]]
    plot data index 2 * side using 1:2:3 with image
    unset label 1

    set tmargin at screen 0.385
    set bmargin at screen 0.115
    set title (side ? 'Spectrum' : 'Count rate'.rate_note)
    set ylabel (side ? 'clusters a bin' : rate_label)
    if (top[2 * side + 2] > 2e6) { set format y '%.1s%c' }
    is_log = side && spectrum_is_log > 0
    if (is_log) {
        set yrange [log_floor:2 * top[4]]
        set logscale y
    } else {
        set yrange [0:1.08 * top[2 * side + 2]]
    }
    plot data index 2 * side + 1 using 1:(is_log && $2 == 0 ? log_floor : $2) \
         with lines linewidth 1.5 linecolor rgb colour_of(1)
}
unset multiplot
