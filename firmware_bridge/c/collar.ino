// An MPU-6050 collar that speaks `framed`. Put ethoedge_frame.c and .h beside this sketch.
#include <Wire.h>

#include "ethoedge_frame.h"

const uint8_t MPU = 0x68, POWER = 0x6B, LOW_PASS = 0x1A, ACCEL_RANGE = 0x1C, ACCEL_DATA = 0x3B;
const uint8_t SETTINGS[][2] = {
    {POWER, 0},           // awake
    {LOW_PASS, 5},        // 10 Hz, below half the sample rate
    {ACCEL_RANGE, 0x10},  // 8 g
};
const uint8_t RATE_HZ = 25, SAMPLES = 12;
const uint32_t PERIOD_US = 1000000UL / RATE_HZ;
const uint32_t BUS_TIMEOUT_US = 5000;
const uint32_t SETTLING_MS = 100;  // A sensor that has just woken reads zeros, and then its filter rises.

ee_tag tag = {"collar-1", EE_ACCELERATION, RATE_HZ, 8.0f / 32768, 0, EE_NO_SPEED, 0, 0, 0};
int16_t samples[SAMPLES * 3];
uint8_t frame[EE_FRAME_BYTES(SAMPLES, 3)];
uint8_t count = 0;
uint64_t due_us, first_us;  // 64 bits, because micros() wraps every 72 minutes

// A sensor that missed a clock pulse holds SDA low until it has sent the rest of its byte.
void freeBus() {
  pinMode(SDA, INPUT_PULLUP);
  for (int pulse = 0; pulse < 9 && digitalRead(SDA) == LOW; pulse++) {
    digitalWrite(SCL, LOW);
    pinMode(SCL, OUTPUT);
    delayMicroseconds(5);
    pinMode(SCL, INPUT_PULLUP);
    delayMicroseconds(5);
  }
}

void startSensor() {
  freeBus();
  Wire.begin();
#if defined(WIRE_HAS_TIMEOUT) || defined(ARDUINO_ARCH_AVR)
  Wire.setWireTimeout(BUS_TIMEOUT_US, true);  // Without this, Wire waits on a stuck bus for ever.
#endif
  for (const uint8_t *setting : SETTINGS) {
    Wire.beginTransmission(MPU);
    Wire.write(setting[0]);
    Wire.write(setting[1]);
    Wire.endTransmission();  // If it fails, the next sample's check shows it.
  }
  delay(SETTLING_MS);
}

bool request(uint8_t reg, uint8_t bytes) {
  Wire.beginTransmission(MPU);
  Wire.write(reg);
  return Wire.endTransmission(false) == 0 && Wire.requestFrom(MPU, bytes) == bytes;
}

// After a dip in its supply the sensor still answers, but is asleep and on another range.
bool keptSettings() {
  for (const uint8_t *setting : SETTINGS) {
    if (!request(setting[0], 1) || Wire.read() != setting[1]) return false;
  }
  return true;
}

bool readSample(int16_t *axes) {
  if (!request(ACCEL_DATA, 6)) return false;
  for (int axis = 0; axis < 3; axis++) {
    uint16_t high = Wire.read();
    axes[axis] = (int16_t)(high << 8 | Wire.read());
  }
  bool undriven = axes[1] == -1 && axes[2] == -1;  // A bus that the sensor has let go of reads all ones.
  return !undriven && keptSettings();
}

void sendFrame() {
  if (count > 0) Serial.write(frame, ee_encode(&tag, first_us, samples, count, 0, frame, sizeof frame));
  count = 0;
}

int32_t lateUs() { return (int32_t)(micros() - (uint32_t)due_us); }

void setup() {
  Serial.begin(115200);
  startSensor();
  due_us = micros();
}

void loop() {
  if (lateUs() < 0) return;
  // A sample that was missed is left out, so the next frame's time shows the gap.
  if (lateUs() > (int32_t)(PERIOD_US / 2)) {
    sendFrame();
  } else if (readSample(samples + 3 * count)) {
    if (count == 0) first_us = due_us;
    if (++count == SAMPLES) sendFrame();
  } else {
    sendFrame();
    Wire.end();
    startSensor();
  }
  due_us += PERIOD_US;
}
