function [histogram, counters, seconds] = gemsxr_run(folder, varargin)
%GEMSXR_RUN  Analyse a gemsxr data set in MATLAB or GNU Octave.
%   [HISTOGRAM, COUNTERS] = GEMSXR_RUN('shot') reads shot/dataset.ini and its streams.
%   GEMSXR_RUN('shot', 'packs.max_gap', 5, 'histogram.time_width', '1ms') changes settings.
%
%   HISTOGRAM is uint32, indexed (charge, position, time), so its bytes are those of `gemsxr run`.
%   See also GEMSXR_ANALYSE, which does the work.
given = read_ini(fullfile(folder, 'dataset.ini'));
if mod(numel(varargin), 2)
    error('gemsxr:usage', 'settings come in pairs: ''section.key'', value');
end
for i = 1:2:numel(varargin)
    value = varargin{i + 1};
    if isfloat(value) && abs(value) > flintmax
        error('gemsxr:inexact', '%s: give a number above 2^53 as text', varargin{i});
    elseif ~ischar(value)
        value = sprintf('%.17g', value);
        if isinteger(varargin{i + 1})
            value = sprintf('%u', varargin{i + 1});
        end
    end
    given(lower(varargin{i})) = value;
end
if whole_number(lookup_text(given, 'dataset.format', '1'), 'dataset.format') > 1
    error('gemsxr:data', '%s has a newer format than this script reads', folder);
end
[streams, first_channels] = read_streams(folder, given);
rule = fit_axes(read_rule(given), given, streams, first_channels);
[histogram, counters, seconds] = gemsxr_analyse(streams, first_channels, rule);
end

function given = read_ini(path)
given = containers.Map();
section = '';
lines = regexp(fileread(path), '\r?\n', 'split');
lines{1} = regexprep(lines{1}, '^[^ -~]+', '');  % a byte order mark
for n = 1:numel(lines)
    line = strtrim(regexprep(lines{n}, '^\s*[;#].*|\s;.*', ''));
    heading = regexp(line, '^\[(.*)\]', 'tokens', 'once');
    entry = regexp(line, '^(\w+)\s*[=:](.*)$', 'tokens', 'once');
    if ~isempty(heading)
        section = lower(regexprep(heading{1}, '\s', ''));
    elseif numel(entry) == 2
        given([section '.' lower(entry{1})]) = strtrim(entry{2});
    elseif ~isempty(line)
        error('gemsxr:settings', '%s:%d: expected [section] or key = value', path, n);
    end
end
end

function text = lookup_text(given, key, default)
text = default;
if isKey(given, key)
    text = lower(strtrim(regexprep(given(key), '#.*', '')));
end
end

function [streams, first_channels] = read_streams(folder, given)
streams = {};
first_channels = [];
names = keys(given);
for key = names(~cellfun(@isempty, regexp(names, '^stream\d+\.file$')))
    section = strtok(key{1}, '.');
    path = given(key{1});
    if ~strncmp(path, '/', 1)
        path = fullfile(folder, path);
    end
    [file, reason] = fopen(path, 'r');
    if file < 0
        error('gemsxr:data', 'cannot open %s: %s', path, reason);
    end
    bytes = fread(file, Inf, '*uint8');
    fclose(file);
    events = lookup_text(given, [section '.events'], sprintf('%d', floor(numel(bytes) / 11)));
    if numel(bytes) ~= 11 * whole_number(events, [section '.events'])
        error('gemsxr:data', '%s holds %d bytes, which are not %s events', path, numel(bytes), events);
    end
    records = reshape(bytes, 11, []);
    time = times_of(records);
    back = find(time(2:end) < time(1:end - 1), 1);
    if ~isempty(back)
        error('gemsxr:data', '%s: time goes backwards at event %d', path, back);
    end
    key = [section '.first_channel'];
    first_channels(end + 1) = double(whole_number(lookup_text(given, key, '0'), key));
    if first_channels(end) + double(max([0, records(1, :)])) > 65535
        error('gemsxr:data', '%s has a channel above 65535', path);
    end
    streams{end + 1} = records;
end
if isempty(streams)
    error('gemsxr:data', '%s lists no [stream N]', fullfile(folder, 'dataset.ini'));
end
end

function time = times_of(records)
time = typecast(reshape(records(4:11, :), [], 1), 'uint64');
end

function rule = read_rule(given)
u32 = 2^32 - 1;
%        key                        default   least  most
known = {'packs.max_gap',           '3',      0,     u32
         'clusters.channel_gap',    '1',      1,     255
         'clusters.min_size',       '1',      1,     1024
         'clusters.max_size',       '6',      1,     1024
         'clusters.allow_repeats',  '0',      0,     1
         'clusters.max_span',       '4',      0,     u32
         'clusters.max_valley',     '0',      0,     u32
         'histogram.first_channel', '0',      0,     65535
         'histogram.channels',      'auto',   1,     65536
         'histogram.subdivisions',  '1',      1,     64
         'histogram.charge_min',    '0',      0,     u32
         'histogram.charge_width',  '40',     1,     u32
         'histogram.charge_bins',   '200',    1,     65536
         'histogram.time_start',    'auto',   0,     Inf
         'histogram.time_width',    '800000', 1,     Inf
         'histogram.time_bins',     'auto',   1,     u32};
unknown = setdiff(keys(given), known(:, 1));
unknown = unknown(cellfun(@isempty, regexp(unknown, '^(dataset|detector|source|stream\d+)\.')));
if ~isempty(unknown)
    error('gemsxr:settings', 'unknown key ''%s''', unknown{1});
end
for i = 1:size(known, 1)
    [key, default, least, most] = known{i, :};
    field = regexprep(key, '.*\.', '');
    text = lookup_text(given, key, default);
    if strcmp(field, 'allow_repeats')
        text = regexprep(text, {'^(true|yes|on)$', '^(false|no|off)$'}, {'1', '0'});
    end
    if strcmp(text, 'auto') && strcmp(default, 'auto')
        rule.(field) = [];
        continue
    elseif any(strcmp(field, {'max_gap', 'max_span', 'time_start', 'time_width'}))
        value = ticks(text, lookup_text(given, 'dataset.clock_hz', '8e7'), key);
    else
        value = whole_number(text, key);
    end
    if value < least || value > most
        error('gemsxr:settings', '%s: ''%s'' is out of range', key, text);
    elseif isfinite(most)
        value = double(value);
    end
    rule.(field) = value;
end
if rule.min_size > rule.max_size
    error('gemsxr:settings', 'clusters.min_size is above clusters.max_size');
end
end

function rule = fit_axes(rule, given, streams, first_channels)
used = ~cellfun(@isempty, streams);
ends = cellfun(@(records) times_of(records(:, [1, end])), streams(used), 'UniformOutput', false);
ends = vertcat(ends{:});
if isempty(ends)
    ends = uint64(0);
end
if isempty(rule.channels)
    limit = lookup_text(given, 'detector.channels', 'auto');
    if strcmp(limit, 'auto')
        limit = max([0, 1 + first_channels(used) + cellfun(@(r) double(max(r(1, :))), streams(used))]);
    else
        limit = double(whole_number(limit, 'detector.channels'));
    end
    rule.channels = max(limit - rule.first_channel, 1);
end
if isempty(rule.time_start)
    rule.time_start = min(ends);
end
if isempty(rule.time_bins)
    duration = max(ends) - rule.time_start;  % saturates at 0
    rule.time_bins = double((duration - mod(duration, rule.time_width)) / rule.time_width) + 1;
end
end

% Numbers are read as uint64 digits and a power of ten, so that none passes through a double.
function [digits, exponent] = decimal(text, key)
if isempty(regexp(text, '^\+?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?$', 'once'))
    error('gemsxr:settings', '%s: ''%s'' is not a number', key, text);
end
[mantissa, power] = strtok(text, 'e');
figures = regexprep(mantissa, '\D', '');
significant = regexprep(figures, '0+$', '');
exponent = numel(figures) - numel(significant) - numel(regexprep(mantissa, '^[^.]*\.?', ''));
if ~isempty(power)
    exponent = exponent + str2double(power(2:end));
end
digits = uint64(0);
for next = significant - '0'
    digits = multiply_add(digits, uint64(10), uint64(next), key);
end
end

function result = multiply_add(a, b, c, key)
room = intmax('uint64') - c;
if a > (room - mod(room, b)) / b
    error('gemsxr:inexact', '%s: the number does not fit in 64 bits', key);
end
result = a * b + c;
end

function value = scaled(value, exponent, key)
for i = 1:-exponent
    if mod(value, uint64(10)) ~= 0
        error('gemsxr:settings', '%s: not a whole number', key);
    end
    value = value / uint64(10);
end
for i = 1:exponent
    value = multiply_add(value, uint64(10), uint64(0), key);
end
end

function value = whole_number(text, key)
[digits, exponent] = decimal(text, key);
value = scaled(digits, exponent, key);
end

function value = ticks(text, clock_hz, key)
unit = find(strcmp(regexp(text, '[a-z]*$', 'match', 'once'), {'s', 'ms', 'us', 'ns', 'ps'}));
if isempty(unit)
    value = whole_number(regexprep(text, '\s*ticks$', ''), key);
    return
end
[digits, exponent] = decimal(regexprep(text, '\s*[a-z]*$', ''), key);
[clock_digits, clock_exponent] = decimal(clock_hz, 'dataset.clock_hz');
value = scaled(multiply_add(digits, clock_digits, uint64(0), key), ...
               exponent + clock_exponent - 3 * (unit - 1), key);
end
