// One work-item for each pixel. The gain grows with the squared distance from the centre, to 1 + strength
// in the corners.
kernel void brighten(global uchar *pixels, int channels, float strength)
{
    const float2 size = (float2)(get_global_size(0), get_global_size(1));
    const float2 offset = 2 * (float2)(get_global_id(0), get_global_id(1)) + 1 - size;
    const float gain = 1 + strength * dot(offset, offset) / dot(size, size);
    global uchar *pixel = pixels + (get_global_id(1) * get_global_size(0) + get_global_id(0)) * channels;
    for (int channel = 0; channel < channels; channel++)
        pixel[channel] = (uchar)min(pixel[channel] * gain + 0.5f, 255.0f);
}
