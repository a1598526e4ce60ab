# One page on a histogram. Load style.gp first.
# data   of a row, blocks 0 and 2: time or charge, position, counts; 1 and 3: the sums over position
#        of an image, blocks 0 and 1: those sums; then x, y and counts of the cells, of the corners
#        of hexagons, or of both in that order
# texts  heading, counted, rate_unit, rate_note, warning[3]
# flags  is_image, spectrum_is_log
# axes   time, position, charge and y, each with _label, _from and _to
# image  fills_hexagons, has_outlines, row_pitch, colour_top, brightest
sum_block(side) = is_image > 0 ? side : 2 * side + 1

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
joined(a, b) = a.(strlen(a) && strlen(b) ? '; ' : '').b
set label 1 joined(joined(warning[1], warning[2]), warning[3]) at screen 0.5, character 0.8 center textcolor rgb '#c02020'
if (is_image > 0) {
    # The image keeps the detector's shape, unless that is very thin. Its room is 480 pixels a side.
    overhang = fills_hexagons > 0 ? 0.25 : 0
    shape = (y_to - y_from + 2 * overhang) * row_pitch / (position_to - position_from + 2 * overhang)
    shape = shape > 3 ? 3 : shape < 0.2 ? 0.2 : shape
    wide = (shape > 1 ? 1.0 / shape : 1) * 480 / 1100.0
    high = (shape > 1 ? 1 : shape) * 480 / 600.0
    set lmargin at screen 0.3 - wide / 2
    set rmargin at screen 0.3 + wide / 2
    set bmargin at screen 0.505 - high / 2
    set tmargin at screen 0.505 + high / 2
    cut_off = colour_top < brightest ? sprintf(', cut off at %.4g (the most is %.7g)', colour_top, brightest) : ''
    set title 'Image: '.counted.' a bin'.cut_off offset 0,-0.7
    set xrange [position_from - overhang:position_to + overhang]
    set yrange [y_from - overhang:y_to + overhang]
    set xtics step_of(position_from, position_from + (position_to - position_from) * (shape > 1 ? shape : 1))
    set xlabel position_label offset 0,0.4
    set ylabel y_label
    set cbrange [0:colour_top]
    unset grid
    # A border in each hexagon's own colour closes the seams that smoothing would leave.
    set style fill solid border
    cells = fills_hexagons > 0 ? 'filledcurves closed linewidth 0.5 linecolor palette z' : 'image'
    outlines = ", data index 3 - fills_hexagons using 1:2 with lines linewidth 0.4 linecolor rgb 'white'"
    evaluate 'plot data index 2 using 1:2:3 with '.cells.(has_outlines > 0 ? outlines : '')
    unset label 1
    set grid
    set title offset 0,0
    set xlabel offset 0,0
}
do for [side=0:1] {
    left = side ? charge_from : time_from
    right = side ? charge_to : time_to
    if (is_image > 0) {
        set lmargin at screen 0.695
        set rmargin at screen 0.975
        set tmargin at screen 0.88 - 0.46 * side
        set bmargin at screen 0.6 - 0.46 * side
    } else {
        set lmargin at screen 0.095 + 0.5 * side
        set rmargin at screen 0.4 + 0.5 * side
        set tmargin at screen 0.9
        set bmargin at screen 0.52
    }
    set xrange [*:*] # stats passes over what lies outside the ranges
    set yrange [*:*]
    stats data index sum_block(side) using 2 nooutput
    top = STATS_max > 0 ? STATS_max : 1
    stats data index sum_block(side) using ($2 > 0 ? $2 : top) nooutput
    log_floor = STATS_min < top / 25 ? STATS_min / 2 : top / 50
    if (is_image == 0) { stats data index 2 * side using 3 nooutput }
    set xrange [left:right]
    set xtics step_of(left, right)
    set xlabel (side ? charge_label : time_label)
    set format y '%.7h'

    if (is_image == 0) {
        set title (side ? 'Clusters a bin, summed over time' : 'Clusters a bin, summed over charge')
        set ylabel position_label
        set yrange [position_from:position_to]
        set cbrange [0:(STATS_max > 0 ? STATS_max : 1)]
        plot data index 2 * side using 1:2:3 with image
        unset label 1
        set tmargin at screen 0.385
        set bmargin at screen 0.115
    }

    set title (side ? 'Spectrum' : 'Count rate'.rate_note)
    set ylabel counted.' a '.(side ? 'bin' : rate_unit)
    if (top > 2e6) { set format y '%.1s%c' }
    is_log = side && spectrum_is_log > 0
    if (is_log) {
        set yrange [log_floor:2 * top]
        set logscale y
    } else {
        set yrange [0:1.08 * top]
    }
    plot data index sum_block(side) using 1:(is_log && $2 == 0 ? log_floor : $2) \
         with lines linewidth 1.5 linecolor rgb colour_of(1)
}
unset multiplot
