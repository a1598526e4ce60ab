# One quantity of a capacity plan against a setting. Load style.gp first.
# data    a block a line: x, y, and 1 if y is extrapolated
# texts   heading, caption, x_label, y_label, name[line]
# numbers x_is_log, y_is_log, y_most
set title heading
set label caption at screen 0.5, character 0.8 center textcolor rgb '#555555'
set bmargin 5
set xlabel x_label
set ylabel y_label
if (x_is_log) { set logscale x }
if (y_is_log) { set logscale y } else { set yrange [0:(y_most > 0 ? 1.1 * y_most : 1)] }
set format xy '%h'
set key outside right top Left reverse
plot for [i=1:|name|] data index i - 1 using 1:2 smooth unique with lines linewidth 2 dashtype i \
         linecolor rgb colour_of(i) title name[i], \
     for [i=1:|name|] data index i - 1 using 1:2:(3 + 2 * i - $3) with points pointtype variable \
         linecolor rgb colour_of(i) notitle
