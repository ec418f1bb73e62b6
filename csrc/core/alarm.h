// An alarm is a few words of host-visible memory in which a generated kernel reports a fault that
// it found itself, such as a view index out of range. The queue reads it when the launch has ended.
#ifndef MC_CORE_ALARM_H
#define MC_CORE_ALARM_H

#include "core/objects.h"

enum { MC_ALARM_WORDS = 4 }; // the first is nonzero when the alarm has gone off

typedef struct mc_alarm mc_alarm;

// `messages` is a run of NUL-terminated strings, which the alarm copies: a first word of n selects
// the nth of them, counting from 1.
mc_alarm *mc_alarm_new(mc_device *device, const mc_text *messages, mc_error *error);
mc_alarm *mc_alarm_retain(mc_alarm *alarm); // accepts NULL
void mc_alarm_release(mc_alarm *alarm);     // accepts NULL
mc_argument mc_alarm_argument(const mc_alarm *alarm);

// Whether the launch in batch `serial` went wrong; `newest` is the last batch submitted.
bool mc_alarm_rang(mc_alarm *alarm, uint64_t serial, uint64_t newest, mc_error *error);
bool mc_alarms_in_use(void);

#endif
