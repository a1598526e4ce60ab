# One page on a histogram. Load style.gp first.
# data   blocks 0 and 2: time or charge, position, clusters; blocks 1 and 3: the sums over position
# texts  heading, rate_label, time_label, position_label, charge_label
# limits time_from, time_to, position_from, position_to, charge_from, charge_to
set palette defined (0 '#440154', 1 '#414487', 2 '#2a788e', 3 '#22a884', 4 '#7ad151', 5 '#fde725')
array top[4]
do for [i=0:3] {
    stats data index i using (column(i % 2 ? 2 : 3)) nooutput
    top[i + 1] = STATS_max > 0 ? STATS_max : 1
}
unset key
set format cb '%.7h'
set format y '%.7h'
set format x '%.10h'
set multiplot title heading
do for [side=0:1] {
    set lmargin at screen 0.095 + 0.5 * side
    set rmargin at screen 0.4 + 0.5 * side
    set xrange [(side ? charge_from : time_from):(side ? charge_to : time_to)]
    set xlabel (side ? charge_label : time_label)

    set tmargin at screen 0.9
    set bmargin at screen 0.52
    set title (side ? 'Clusters a bin, summed over time' : 'Clusters a bin, summed over charge')
    set ylabel position_label
    set yrange [position_from:position_to]
    set cbrange [0:top[2 * side + 1]]
    plot data index 2 * side using 1:2:3 with image

    set tmargin at screen 0.37
    set bmargin at screen 0.09
    set title (side ? 'Spectrum' : 'Count rate')
    set ylabel (side ? 'clusters a bin' : rate_label)
    set yrange [0:1.08 * top[2 * side + 2]]
    plot data index 2 * side + 1 using 1:2 with lines linewidth 1.5 linecolor rgb colour_of(1)
}
unset multiplot
