# How far a plan's predictions are from measurements. Load style.gp first.
# data    a block a series: the workload's number from 1, the error (%), and 1 if it is extrapolated
# texts   heading, caption, workload[number], name[series]
# numbers rate_bound, throughput_bound, reach: all in per cent
set title heading
set label caption at screen 0.5, character 0.8 center textcolor rgb '#555555'
set bmargin 5
set xlabel 'predicted over measured, less 1 (%); the bands are the aims for event rate and throughput'
set xrange [-reach:reach]
set yrange [|workload| + 0.5:0.5]
set ytics scale 0 ()
set for [i=1:|workload|] ytics add (workload[i] i)
set object rectangle from -throughput_bound, graph 0 to throughput_bound, graph 1 behind \
    fillcolor rgb '#eef3f7' fillstyle solid noborder
set object rectangle from -rate_bound, graph 0 to rate_bound, graph 1 behind \
    fillcolor rgb '#d3e1ec' fillstyle solid noborder
set key outside right top Left reverse
shape(i) = 5 + 2 * ((i - 1) % 5)
plot for [i=1:|name|] data index i - 1 using 2:($1 + 0.6 * ((i - 0.5) / |name| - 0.5)):(shape(i) - $3) \
         with points pointtype variable linecolor rgb colour_of(i) notitle, \
     for [i=1:|name|] keyentry with points pointtype shape(i) linecolor rgb colour_of(i) title name[i]
