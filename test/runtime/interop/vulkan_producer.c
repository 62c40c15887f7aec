// A Vulkan program that shares one buffer and two semaphores, for test_foreign.py.
#include <stdio.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define MUST(call) do { if ((call) != VK_SUCCESS) { fprintf(stderr, "failed: %s\n", #call); return -1; } } while (0)
#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name

static VkPhysicalDevice gpu;
static VkDevice device;
static VkQueue queue;
static VkCommandPool pool;
static VkBuffer shared, staging;
static VkSemaphore ready, done;
static VkDeviceSize bytes;
static void *host;

static int allocate(VkBuffer *buffer, VkDeviceMemory *memory, VkMemoryPropertyFlags wanted, int exported) {
    VkExternalMemoryBufferCreateInfo external = {
        TYPE(EXTERNAL_MEMORY_BUFFER_CREATE_INFO), .handleTypes = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT};
    VkExportMemoryAllocateInfo export = {TYPE(EXPORT_MEMORY_ALLOCATE_INFO), .handleTypes = external.handleTypes};
    MUST(vkCreateBuffer(device, &(VkBufferCreateInfo){
        TYPE(BUFFER_CREATE_INFO), .pNext = exported ? &external : NULL, .size = bytes,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT}, NULL, buffer));
    VkMemoryRequirements needs;
    VkPhysicalDeviceMemoryProperties has;
    vkGetBufferMemoryRequirements(device, *buffer, &needs);
    vkGetPhysicalDeviceMemoryProperties(gpu, &has);
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || (has.memoryTypes[type].propertyFlags & wanted) != wanted)
        if (++type == has.memoryTypeCount) return -1;
    MUST(vkAllocateMemory(device, &(VkMemoryAllocateInfo){
        TYPE(MEMORY_ALLOCATE_INFO), .pNext = exported ? &export : NULL,
        .allocationSize = needs.size, .memoryTypeIndex = type}, NULL, memory));
    return vkBindBufferMemory(device, *buffer, *memory, 0);
}

static int export_semaphore(VkSemaphore *semaphore, int *fd) {
    VkExportSemaphoreCreateInfo export = {
        TYPE(EXPORT_SEMAPHORE_CREATE_INFO), .handleTypes = VK_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD_BIT};
    MUST(vkCreateSemaphore(device, &(VkSemaphoreCreateInfo){TYPE(SEMAPHORE_CREATE_INFO), .pNext = &export}, NULL, semaphore));
    return ((PFN_vkGetSemaphoreFdKHR)vkGetDeviceProcAddr(device, "vkGetSemaphoreFdKHR"))(device, &(VkSemaphoreGetFdInfoKHR){
        TYPE(SEMAPHORE_GET_FD_INFO_KHR), .semaphore = *semaphore, .handleType = export.handleTypes}, fd);
}

static int begin(VkCommandBuffer *commands) {
    MUST(vkAllocateCommandBuffers(device, &(VkCommandBufferAllocateInfo){
        TYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandPool = pool, .commandBufferCount = 1}, commands));
    return vkBeginCommandBuffer(*commands, &(VkCommandBufferBeginInfo){TYPE(COMMAND_BUFFER_BEGIN_INFO)});
}

static void barrier(VkCommandBuffer commands, VkPipelineStageFlags before) {
    VkMemoryBarrier all = {TYPE(MEMORY_BARRIER), .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                           .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, before, 0, 1, &all, 0, NULL, 0, NULL);
}

// Gives the descriptors of the buffer, `ready` and `done`. Returns 1 if Vulkan does not see that GPU.
int start(const uint8_t *uuid, int size, int *fds) {
    VkInstance instance;
    VkApplicationInfo application = {TYPE(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_1};
    if (vkCreateInstance(&(VkInstanceCreateInfo){TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &application}, NULL, &instance))
        return 1;
    VkPhysicalDevice gpus[32];
    uint32_t count = 32;
    if (vkEnumeratePhysicalDevices(instance, &count, gpus) < 0) return 1;
    while (count--) {
        VkPhysicalDeviceIDProperties id = {TYPE(PHYSICAL_DEVICE_ID_PROPERTIES)};
        vkGetPhysicalDeviceProperties2(gpus[count], &(VkPhysicalDeviceProperties2){TYPE(PHYSICAL_DEVICE_PROPERTIES_2), .pNext = &id});
        if (!memcmp(id.deviceUUID, uuid, VK_UUID_SIZE)) gpu = gpus[count];
    }
    if (!gpu) return 1;

    const char *extensions[] = {"VK_KHR_external_memory_fd", "VK_KHR_external_semaphore_fd"};
    VkDeviceQueueCreateInfo first = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1, .pQueuePriorities = &(float){1}};
    MUST(vkCreateDevice(gpu, &(VkDeviceCreateInfo){
        TYPE(DEVICE_CREATE_INFO), .queueCreateInfoCount = 1, .pQueueCreateInfos = &first,
        .enabledExtensionCount = 2, .ppEnabledExtensionNames = extensions}, NULL, &device));
    vkGetDeviceQueue(device, 0, 0, &queue);
    MUST(vkCreateCommandPool(device, &(VkCommandPoolCreateInfo){TYPE(COMMAND_POOL_CREATE_INFO)}, NULL, &pool));

    VkDeviceMemory memory;
    bytes = size;
    MUST(allocate(&staging, &memory, VK_MEMORY_PROPERTY_HOST_COHERENT_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, 0));
    MUST(vkMapMemory(device, memory, 0, bytes, 0, &host));
    MUST(allocate(&shared, &memory, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 1));
    MUST(((PFN_vkGetMemoryFdKHR)vkGetDeviceProcAddr(device, "vkGetMemoryFdKHR"))(device, &(VkMemoryGetFdInfoKHR){
        TYPE(MEMORY_GET_FD_INFO_KHR), .memory = memory, .handleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT}, fds));
    MUST(export_semaphore(&ready, fds + 1));
    return export_semaphore(&done, fds + 2);
}

// Queues `delay` fills with zero and one with `value`, then signals `ready`. A reader that does not wait sees zeros.
int produce(uint32_t value, int delay) {
    VkCommandBuffer commands;
    MUST(begin(&commands));
    for (int fill = 0; fill <= delay; fill++) {
        vkCmdFillBuffer(commands, shared, 0, bytes, fill == delay ? value : 0);
        barrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
    }
    MUST(vkEndCommandBuffer(commands));
    return vkQueueSubmit(queue, 1, &(VkSubmitInfo){
        TYPE(SUBMIT_INFO), .commandBufferCount = 1, .pCommandBuffers = &commands,
        .signalSemaphoreCount = 1, .pSignalSemaphores = &ready}, NULL);
}

// Copies the buffer out, after waiting for `done` if `waits` is 1.
int consume(void *out, uint32_t waits) {
    VkCommandBuffer commands;
    MUST(begin(&commands));
    vkCmdCopyBuffer(commands, shared, staging, 1, &(VkBufferCopy){.size = bytes});
    barrier(commands, VK_PIPELINE_STAGE_HOST_BIT);
    MUST(vkEndCommandBuffer(commands));
    MUST(vkQueueSubmit(queue, 1, &(VkSubmitInfo){
        TYPE(SUBMIT_INFO), .commandBufferCount = 1, .pCommandBuffers = &commands, .waitSemaphoreCount = waits,
        .pWaitSemaphores = &done, .pWaitDstStageMask = &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT}}, NULL));
    MUST(vkQueueWaitIdle(queue));
    memcpy(out, host, bytes);
    return 0;
}
