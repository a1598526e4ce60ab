% Octave's side of octave.c. A byte on standard input announces a request in the shared file; the answer
% replaces it there, and a line on standard output says how it went.
while ~isempty(fread(stdin, 1))
    file = fopen('/dev/fd/3', 'r+');
    try
        names = {'max_gap', 'channel_gap', 'min_size', 'max_size', 'max_span', 'max_valley', ...
                 'allow_repeats', 'first_channel', 'channels', 'subdivisions', 'charge_min', ...
                 'charge_width', 'charge_bins', 'time_bins'};
        rule = cell2struct(num2cell(fread(file, numel(names), 'uint64')), names, 1);
        rule.time_start = fread(file, 1, '*uint64');
        rule.time_width = fread(file, 1, '*uint64');
        count = fread(file, 1, 'uint64');
        streams = cell(1, count);
        first_channels = zeros(1, count);
        for s = 1:count
            header = fread(file, 2, 'uint64');
            first_channels(s) = header(1);
            streams{s} = reshape(fread(file, 11 * header(2), '*uint8'), 11, []);
        end

        began = cputime();
        [histogram, counters, seconds] = gemsxr_analyse(streams, first_channels, rule);
        seconds(end + 1) = cputime() - began;

        frewind(file);
        written = fwrite(file, [cell2mat(struct2cell(counters)).', seconds * 1e9], 'uint64');
        written += fwrite(file, histogram, 'uint32');
        assert(written == 13 + numel(histogram) && fflush(file) == 0, 'out of memory');
        answer = 'done';
    catch failure
        answer = strrep(failure.message, "\n", ' ');
    end
    fclose(file);
    clear streams histogram
    puts([answer "\n"]);
    fflush(stdout);
end
