# The time of each configuration, as a point between its quartiles. The axis is logarithmic, so it has
# no zero from which a bar could start. Load style.gp first.
# data   a row a point: its number from 1, median, lower and upper quartile (ms), colour number,
#        and 1 if it is a published value, which is hollow
# texts  heading, caption, name[point], note[point]
stats data using 3 nooutput
left = 10**floor(log10(STATS_min) - 0.15)
stats data using 4 nooutput
set title heading
set label caption at screen 0.5, character 0.8 center textcolor rgb '#555555'
set bmargin 5
set logscale x
set xrange [left:STATS_max * (STATS_max / left)**0.4]
set yrange [|name| + 0.6:0.4]
set format x '%h'
set xlabel 'time (ms): median and quartiles; any speedups are over seq'
set ytics scale 0 ()
set for [i=1:|name|] ytics add (name[i] i)
unset key
plot data using 2:1:($6 > 0 ? 12 : 7):(colour_of($5)) with points pointtype variable pointsize 1.1 \
         linewidth 2 linecolor rgb variable, \
     data using 2:($6 > 0 ? NaN : $1):3:4 with xerrorbars pointtype -1 linecolor rgb 'black', \
     data using 4:1:(note[int($1)]) with labels left offset 1.4,0
