# Readouts side by side, against the photon rate. Load style.gp first.
# data    a block a readout: rate, efficiency, ghosts, resolution, bytes a second and servers
# texts   caption, name[readout]
# numbers x_from, x_to; least_found, ghost_limit: what a readout must hold;
#         most_ghosts, most_resolution, most_servers
array panel[5] = ['photons found (%)', 'ghosts (% of accepted)', 'resolution in x (sigma, pitches)', \
                  'data rate (GB/s)', 'servers']
array factor[5] = [100, 100, 1, 1e-9, 1]
array goal[5] = [100 * least_found, 100 * ghost_limit, -1, -1, -1]
array top[5] = [100, 110 * (most_ghosts > ghost_limit ? most_ghosts : ghost_limit), \
                1.2 * most_resolution + 0.001, 0, most_servers + 1]
shape(i) = 5 + 2 * ((i - 1) % 5)
set logscale x
set xrange [x_from:x_to]
set format y '%h'
set format x '%.0s %c'
set xlabel 'photons a second'
unset key
set multiplot layout 2,3 margins 0.06,0.97,0.13,0.94 spacing 0.07,0.14
do for [p=1:5] {
    set title panel[p]
    if (p == 4) { set logscale y; set yrange [*:*] } else { unset logscale y; set yrange [0:top[p]] }
    if (p == 5) {
        set key at screen 0.74,0.42 left top Left reverse spacing 1.4
        set label caption at screen 0.5, character 0.8 center textcolor rgb '#555555'
    }
    plot for [i=1:|name|] data index i - 1 using 1:(column(p + 1) * factor[p]) with linespoints \
             linewidth 2 pointtype shape(i) pointsize 0.7 linecolor rgb colour_of(i) title name[i], \
         (p == 4 ? NaN : goal[p]) with lines dashtype 2 linecolor rgb '#555555' title 'what it must hold'
}
unset multiplot
