# Time against one axis: a line of medians for each series, in a band of quartiles. Load style.gp first.
# data    a block a series: x, median, lower and upper quartile
# texts   heading, caption, x_label, y_label, name[series], tick[mark]
#         origin[series]: 'measured', or 'published' for hollow points that no line joins
# numbers x_base and y_base: of a logarithmic axis, or 0 for a linear one; tick_at[mark]
set title heading
set label caption at screen 0.5, character 0.8 center textcolor rgb '#555555'
set bmargin 5
set xlabel x_label
set ylabel y_label
stats data using 1 nooutput
margin = x_base > 0 ? 0.02 * log(STATS_max / STATS_min) : 0.02 * (STATS_max - STATS_min)
set xrange [(x_base > 0 ? STATS_min / exp(margin) : STATS_min - margin): \
            (x_base > 0 ? STATS_max * exp(margin) : STATS_max + margin)]
if (x_base > 0) { set logscale x x_base }
if (y_base > 0) { set logscale y y_base } else { set yrange [0:*] }
set format y '%h'
set xtics ()
# A mark too near the last label goes without one.
along(x) = x_base > 0 ? log(x / STATS_min) / log(STATS_max / STATS_min) : (x - STATS_min) / (STATS_max - STATS_min)
labelled = -1
do for [i=1:|tick|] {
    has_room = along(real(tick_at[i])) - labelled > 0.016 * (strlen(tick[i]) + 1)
    set xtics add (''.(has_room ? tick[i] : '') real(tick_at[i]))
    if (has_room) { labelled = along(real(tick_at[i])) }
}
unset mxtics
set key outside right top Left reverse
is_published(i) = origin[i] eq 'published'
plot for [i=1:|name|] data index i - 1 using 1:3:4 with filledcurves \
         fillstyle transparent solid 0.2 noborder linecolor rgb colour_of(i) notitle, \
     for [i=1:|name|] data index i - 1 using 1:2 with linespoints linetype (is_published(i) ? -2 : 1) \
         linewidth 2 pointtype (is_published(i) ? 12 : 5 + 2 * ((i - 1) % 5)) \
         pointsize (is_published(i) ? 1.2 : 0.7) linecolor rgb colour_of(is_published(i) ? 7 : i) title name[i]
