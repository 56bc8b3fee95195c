// jxl codes a PGM, PPM or JPEG file losslessly with libjxl, in memory and on one core.
//
//	jxl FILE EFFORT ROUNDS
//
// It prints the coded size, then the nanoseconds of the fastest encoding and decoding.
// It fails unless the samples, or the JPEG's bytes, come back unchanged.
// Without arguments it prints libjxl's version.
#include <jxl/decode.h>
#include <jxl/encode.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#define need(holds) ((holds) ? 0 : (fprintf(stderr, "failed: %s\n", #holds), exit(1), 0))

enum { room = 64 << 20 };
static uint8_t file[room], coded[room], back[room];

// What is coded: a Netpbm file's samples, or all of a JPEG.
static uint8_t *input = file;
static size_t length;
static int is_jpeg;
static JxlBasicInfo info;
static JxlPixelFormat format = {.endianness = JXL_BIG_ENDIAN};

static void load(const char *path) {
	FILE *f = fopen(path, "rb");
	need(f && (length = fread(file, 1, room, f)) < room);
	if ((is_jpeg = file[0] == 0xff))
		return;
	int kind, peak, header;
	JxlEncoderInitBasicInfo(&info);
	need(sscanf((char *)file, "P%d %u %u %d%n", &kind, &info.xsize, &info.ysize, &peak, &header) == 4);
	input += header + 1, length -= header + 1;
	info.uses_original_profile = JXL_TRUE;
	info.num_color_channels = format.num_channels = kind == 6 ? 3 : 1;
	info.bits_per_sample = peak > 255 ? 16 : 8;
	format.data_type = peak > 255 ? JXL_TYPE_UINT16 : JXL_TYPE_UINT8;
}

static size_t encode(int effort) {
	JxlEncoder *e = JxlEncoderCreate(NULL);
	JxlEncoderFrameSettings *frame = JxlEncoderFrameSettingsCreate(e, NULL);
	need(!JxlEncoderFrameSettingsSetOption(frame, JXL_ENC_FRAME_SETTING_EFFORT, effort));
	if (is_jpeg) {
		need(!JxlEncoderStoreJPEGMetadata(e, JXL_TRUE) && !JxlEncoderAddJPEGFrame(frame, input, length));
	} else {
		JxlColorEncoding colour;
		JxlColorEncodingSetToSRGB(&colour, format.num_channels == 1);
		need(!JxlEncoderSetBasicInfo(e, &info) && !JxlEncoderSetColorEncoding(e, &colour));
		need(!JxlEncoderSetFrameLossless(frame, JXL_TRUE) && !JxlEncoderAddImageFrame(frame, &format, input, length));
	}
	JxlEncoderCloseInput(e);
	uint8_t *end = coded;
	size_t left = room;
	need(!JxlEncoderProcessOutput(e, &end, &left));
	JxlEncoderDestroy(e);
	return end - coded;
}

static void decode(size_t size) {
	JxlDecoder *d = JxlDecoderCreate(NULL);
	need(!JxlDecoderSubscribeEvents(d, JXL_DEC_FULL_IMAGE | (is_jpeg ? JXL_DEC_JPEG_RECONSTRUCTION : 0)));
	need(!JxlDecoderSetInput(d, coded, size));
	need(JxlDecoderProcessInput(d) == (is_jpeg ? JXL_DEC_JPEG_RECONSTRUCTION : JXL_DEC_NEED_IMAGE_OUT_BUFFER));
	need(!(is_jpeg ? JxlDecoderSetJPEGBuffer(d, back, room) : JxlDecoderSetImageOutBuffer(d, &format, back, room)));
	need(JxlDecoderProcessInput(d) == JXL_DEC_FULL_IMAGE);
	JxlDecoderDestroy(d);
}

static long long now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

int main(int argc, char **argv) {
	if (argc != 4) {
		unsigned v = JxlEncoderVersion();
		return printf("libjxl %u.%u.%u\n", v / 1000000, v / 1000 % 1000, v % 1000) < 0;
	}
	load(argv[1]);
	size_t size = 0;
	long long encoding = LLONG_MAX, decoding = LLONG_MAX;
	for (int rounds = atoi(argv[3]); rounds > 0; rounds--) {
		long long start = now();
		size = encode(atoi(argv[2]));
		long long encoded = now();
		decode(size);
		long long decoded = now();
		encoding = MIN(encoding, encoded - start), decoding = MIN(decoding, decoded - encoded);
	}
	need(!memcmp(back, input, length));
	printf("%zu %lld %lld\n", size, encoding, decoding);
}
